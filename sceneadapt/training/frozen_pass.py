"""The one pass of the images through the frozen network, on the fast runtime."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from sceneadapt.core import progress
from sceneadapt.core.pixels import Pixels
from sceneadapt.core.recipe import Recipe
from sceneadapt.core.spec import PIXELS
from sceneadapt.core.workers import in_parallel, shares
from sceneadapt.data.images import read_image
from sceneadapt.data.scenes import Scene
from sceneadapt.inference.chain import Runner
from sceneadapt.inference.predictor import chunk_size
from sceneadapt.models.assembly import Network
from sceneadapt.models.devices import part_runner
from sceneadapt.training.cache import Cache, Kind
from sceneadapt.training.discriminant import Discriminant, Linear
from sceneadapt.training.setting import Setting
from sceneadapt.training.views import ORDER, view


@dataclass(frozen=True)
class Labelled:
    """Images, and each one's class as int `[images]`."""

    scenes: Sequence[Scene]
    truth: np.ndarray


def sweep(
    description: str,
    scenes: Sequence[Scene],
    pixels: Pixels,
    *views: Sequence[Runner],
) -> Iterator[tuple[int, list[int], dict[str, np.ndarray]]]:
    """Yield a view's index, some rows, and the pixels and the outputs of that view's runners."""

    def work(rows: list[int]) -> list[tuple[int, list[int], dict[str, np.ndarray]]]:
        images = np.stack([read_image(scenes[row], pixels) for row in rows])
        results = []
        for index, runners in enumerate(views):
            known = {PIXELS: np.ascontiguousarray(view(images, index))}
            for run in runners:
                known |= run(known)
            results.append((index, rows, known))
        return results

    chunks = map(list, shares(len(scenes), max(1, chunk_size(pixels) // 4)))
    # The workers fill the cores already, and idle BLAS threads spin.
    with progress.bar(description, len(scenes)) as advance, threadpool_limits(1, "blas"):
        for results in in_parallel(work, chunks):
            yield from results
            advance(len(results[0][1]))


@dataclass(frozen=True)
class Observed:
    """What a network made of the training and validation images.

    Attributes:
        network: The network.
        views: How many views of each training image it saw.
        discriminants: By tensor, the running sums of each exit's features and moments.
        cache: This worker's training images at the cuts.
        held_out: The validation images at the cuts, with their features and moments.
    """

    network: Network
    views: int
    discriminants: dict[str, Discriminant]
    cache: Cache
    held_out: Cache

    def solve(self, name: str, leading: int | None = None) -> tuple[np.ndarray, Linear]:
        """Return the validation images' values of a tensor, and its linear discriminant."""
        linear = self.discriminants[name].solve(self.views, leading)
        return self.held_out.arrays[name][0, :, :leading], linear


def observe(
    network: Network,
    cuts: Mapping[str, str],
    train: Labelled,
    validation: Labelled,
    recipe: Recipe,
    setting: Setting,
) -> Observed:
    """Run the images through a network once, keeping each exit's tensor in `cuts` for descent.

    Each worker reads and keeps only its shard of the training images.
    """
    spec, team, views = network.spec, setting.team, recipe.views or 1
    train = Labelled(train.scenes[team.shard], train.truth[team.shard])
    discriminants, labels = {}, {}
    wanted: dict[int, set[str]] = {}
    for exit in spec.exits:
        tensors = network.exits[exit.name]
        vectors = {name for name in (tensors.features, tensors.moments) if name}
        for name in vectors:
            discriminants[name] = Discriminant(network.shape(name)[0], len(exit.classes))
            labels[name] = np.array(spec.label_table(exit))[train.truth]
        wanted.setdefault(exit.scale, set()).update(
            vectors, {cuts.get(exit.name, PIXELS)} - {PIXELS}
        )
    runners = [
        part_runner(network, scale, PIXELS, sorted(names), team.device)
        for scale, names in wanted.items()
    ]
    kinds = {}
    passes = [list(runners) if index < views else [] for index in range(len(ORDER))]
    for exit in (exit for exit in spec.exits if exit.name in cuts):
        cut, count = cuts[exit.name], views
        if cut == PIXELS:
            count = 1  # Pixels can be turned exactly as they are drawn.
        elif views > 1 and exit.scale < spec.pixels.size:
            # True views teach more than turned maps do, and a glance's are cheap.
            count = min(len(ORDER), round(views * (spec.pixels.size / exit.scale) ** 2))
            shorter = part_runner(network, exit.scale, PIXELS, [cut], team.device)
            for extra in passes[views:count]:
                extra.append(shorter)
        kinds[cut] = Kind(
            network.shape(cut), spec.pixels.array_dtype if cut == PIXELS else "float16", count
        )

    cache = Cache(kinds, len(train.scenes), recipe.cache_gb, setting.checkpoints)
    for index, rows, known in sweep(
        "Reading features", train.scenes, spec.pixels, *filter(None, passes)
    ):
        cache.store(index, rows, known)
        for name, discriminant in discriminants.items() if index < views else ():
            discriminant.add(known[name], labels[name][rows])
    for name in sorted(discriminants):
        discriminants[name].pool(team.total)

    kinds = {name: replace(kind, views=1) for name, kind in kinds.items()}
    kinds |= {name: Kind(network.shape(name), "float32") for name in discriminants}
    held_out = Cache(kinds, len(validation.scenes), recipe.cache_gb, setting.checkpoints)
    for result in sweep("Reading validation", validation.scenes, spec.pixels, runners):
        held_out.store(*result)
    return Observed(network, views, discriminants, cache, held_out)
