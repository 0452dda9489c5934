"""The one pass of the images through the frozen network, on the fast runtime."""

import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from safetensors.numpy import load, save

from sceneadapt import progress
from sceneadapt.data.decoding import fetching
from sceneadapt.data.preparation import Prepared
from sceneadapt.data.reader import read_image
from sceneadapt.data.scenes import Scene
from sceneadapt.inference.predictor import chunk_size
from sceneadapt.inference.runtime import Arrays
from sceneadapt.models.assembly import Network
from sceneadapt.models.devices import part_runner
from sceneadapt.parallel import in_parallel, shares
from sceneadapt.policy.chain import Runner
from sceneadapt.policy.novelty import BANDS, MOMENTS, VECTORS
from sceneadapt.spec.inputs import InputSpec
from sceneadapt.spec.model import PIXELS
from sceneadapt.spec.recipe import Recipe
from sceneadapt.storage.parts import Parts
from sceneadapt.storage.run_folder import RunFolder
from sceneadapt.task import task_of
from sceneadapt.training.augmentation import ORDER, view
from sceneadapt.training.cache import Cache, CachedTensor
from sceneadapt.training.discriminant import Discriminant
from sceneadapt.training.logistic import Logistic
from sceneadapt.training.strategy import Distribution


def sweep(
    description: str,
    scenes: Sequence[Scene],
    input_spec: InputSpec,
    *views: Sequence[Runner],
    parts: Parts | None = None,
    kept: Callable[[int, Arrays], Arrays] = lambda _, known: known,
) -> Iterator[tuple[int, list[int], Arrays]]:
    """Yield a view's index, some rows, and the pixels and the outputs of that view's runners.

    Args:
        description: For the bar. With the rows, it names each of `parts`.
        scenes: The images.
        input_spec: How to read them.
        views: The runners of each view.
        parts: Keeps what is finished, for a run that is killed.
        kept: Given a view's index and its tensors, returns those that are wanted.
    """

    def work(chunk: Sequence[Scene]) -> Arrays:
        images = np.stack([read_image(scene, input_spec) for scene in chunk])
        found: Arrays = {}
        for index, runners in enumerate(views):
            known = {PIXELS: np.ascontiguousarray(view(images, index))}
            for run in runners:
                known |= run(known)
            found |= {f"{index}/{name}": one for name, one in kept(index, known).items()}
        return found

    def run_all(work: Callable[[Sequence[Scene]], Any], chunks: Iterable[range]) -> Iterator[Any]:
        return in_parallel(work, (fetching(scenes[rows.start : rows.stop]) for rows in chunks))

    chunks = list(shares(len(scenes), max(1, chunk_size(input_spec) // 4)))
    if parts:
        compute = functools.partial(run_all, lambda chunk: (save(work(chunk)), True))
        results: Iterator[Arrays] = map(
            load, parts.resumed(chunks, lambda rows: (description, rows), compute)
        )
    else:
        results = run_all(work, chunks)
    with progress.bar(description, len(scenes)) as advance:
        for rows, found in zip(chunks, results, strict=True):
            for index in range(len(views)):
                own = {n[2:]: one for n, one in found.items() if n.startswith(f"{index}/")}
                yield index, list(rows), own
            advance(len(rows))


class VectorSums:
    """The running sums of some of each exit's vectors, over one worker's training images.

    Attributes:
        discriminants: By exit, then by kind of vector.
        logistics: By exit that reads pixels' spectra.
    """

    def __init__(
        self,
        network: Network,
        kinds: Collection[str],
        train: Sequence[Scene],
        views: int,
        folds: int,
    ) -> None:
        spec, self._network = network.spec, network
        task = task_of(spec)
        truth = task.truth(train, spec.classes)
        self._labels = {e.name: task.at_exit(truth, spec.label_table(e)) for e in spec.exits}
        self._truth, self._folds = truth, np.array([scene.fold for scene in train])
        self.discriminants = {
            exit.name: {
                kind: Discriminant(
                    task,
                    network.shape(tensor)[0],
                    len(spec.classes if kind == BANDS else exit.classes),
                    views,
                    folds * (folds > 1),
                )
                for kind, tensor in network.exits[exit.name].vectors.items()
                if kind in kinds
            }
            for exit in spec.exits
        }
        self.logistics = {
            exit.name: Logistic(
                task, leading, len(exit.classes), self._labels[exit.name], self._folds
            )
            for exit in spec.exits
            if (leading := network.exits[exit.name].spectral) and MOMENTS in kinds
        }

    def add(self, exit: str, rows: Sequence[int], known: Mapping[str, np.ndarray]) -> None:
        """Take in one exit's tensors for some of the images."""
        for kind, discriminant in self.discriminants[exit].items():
            values = known[self._network.exits[exit].vectors[kind]]
            labels = self._truth if kind == BANDS else self._labels[exit]  # No head reads bands.
            discriminant.add(values, labels[rows], self._folds[rows])
            if kind == MOMENTS and exit in self.logistics:
                self.logistics[exit].add(np.array(rows), values)

    def pool(self, distribution: Distribution) -> None:
        """Take in the other workers' sums."""
        for by_kind in self.discriminants.values():
            for discriminant in by_kind.values():
                discriminant.pool(distribution.total)


@dataclass(frozen=True)
class FrozenFeatures:
    """What a network made of the training and the held-out images.

    Attributes:
        sums: Of each exit's vectors.
        cache: This worker's training images at the cuts.
        held_out: The held-out images at the cuts, with their vectors.
    """

    sums: VectorSums
    cache: Cache
    held_out: Cache


def extract_features(
    network: Network,
    cuts: Mapping[str, str],
    data: Prepared,
    recipe: Recipe,
    distribution: Distribution,
    run: RunFolder,
) -> FrozenFeatures:
    """Run the images through a network once, keeping each exit's tensor in `cuts` for fine-tuning.

    Each worker reads and keeps only its shard of the training images.
    """
    spec, views = network.spec, recipe.views or 1
    train, validation = data.learned[distribution.shard], data.held_out
    sums = VectorSums(network, VECTORS, train, views, data.folds)
    vectors = {name for tensors in network.exits.values() for name in tensors.vectors.values()}
    wanted: dict[int, set[str]] = {}
    for exit in spec.exits:
        wanted.setdefault(exit.scale, set()).update(
            network.exits[exit.name].vectors.values(), {cuts.get(exit.name, PIXELS)} - {PIXELS}
        )
    runners = [
        part_runner(network, scale, PIXELS, sorted(names), distribution.device)
        for scale, names in wanted.items()
    ]
    kinds = {}
    passes = [list(runners) if index < views else [] for index in range(len(ORDER))]
    for exit in (exit for exit in spec.exits if exit.name in cuts):
        cut, count = cuts[exit.name], views
        if cut == PIXELS:
            count = 1  # Pixels can be turned exactly as they are drawn.
        elif views > 1 and exit.scale < spec.input.size:
            # True views teach more than turned maps do, and a glance's are cheap.
            count = min(len(ORDER), round(views * (spec.input.size / exit.scale) ** 2))
            shorter = part_runner(network, exit.scale, PIXELS, [cut], distribution.device)
            for extra in passes[views:count]:
                extra.append(shorter)
        kinds[cut] = CachedTensor(
            network.shape(cut), spec.input.array_dtype if cut == PIXELS else "float16", count
        )

    cache = Cache(kinds, len(train), recipe.cache_gb, run.checkpoints)
    parts = run.frozen_pass(
        f"{network.prefix}{spec.name} on {distribution.workers} {distribution.device}"
    )

    def kept(index: int, known: Arrays) -> Arrays:
        return cache.narrowed(index, known) | {
            name: known[name] for name in vectors if index < views
        }

    for index, rows, known in sweep(
        "Reading features", train, spec.input, *filter(None, passes), parts=parts, kept=kept
    ):
        cache.store(index, rows, known)
        for name in spec.exit_names if index < views else ():
            sums.add(name, rows, known)
    sums.pool(distribution)

    kinds = {name: replace(kind, views=1) for name, kind in kinds.items()}
    kinds |= {name: CachedTensor(network.shape(name), "float32") for name in vectors}
    held_out = Cache(kinds, len(validation), recipe.cache_gb, run.checkpoints)
    for result in sweep(
        "Reading validation", validation, spec.input, runners, parts=parts, kept=held_out.narrowed
    ):
        held_out.store(*result)
    return FrozenFeatures(sums, cache, held_out)
