"""The one loop that takes a batch down the chain of exits, on the host and inside a graph."""

import functools
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from sceneadapt.policy.novelty import Detector
from sceneadapt.policy.stopping import Policy
from sceneadapt.spec.model import PIXELS, ROUTE, Exit, Spec

# Takes named arrays for some images, and returns others.
Runner = Callable[[Mapping[str, np.ndarray]], Mapping[str, np.ndarray]]
# By exit: gives that exit's probabilities under its name, with whatever later exits will need.
Segments = Mapping[str, Runner]


class Answers(NamedTuple):
    """The answers for a batch.

    Attributes:
        exits: Int `[n]`, the exit that answered.
        probabilities: Float32 `[n, classes]`.
        novelties: Float32 `[n]`.
        unknown: Bool `[n]`.
    """

    exits: Any
    probabilities: Any
    novelties: Any
    unknown: Any


class Backend:
    """The array operations that the loop needs, in NumPy. An export overrides them."""

    xp: ModuleType = np

    def rows(self, mask: Any) -> Any:
        """Return the places at which bool `[n]` is true."""
        return np.flatnonzero(mask)

    def take(self, array: Any, rows: Any) -> Any:
        """Return some rows of an array."""
        return array[rows]

    def stitch(self, rows: Sequence[Any], parts: Sequence[Any]) -> Any:
        """Return one array in which each part lies at its rows."""
        return np.concatenate(parts)[np.argsort(np.concatenate(rows))]

    def none_left(self, rows: Any) -> bool:
        """Return whether the loop can stop. A graph cannot know that while it is being built."""
        return not len(rows)


def with_novelty(
    spec: Spec, segments: Segments, detectors: Mapping[str, Detector], xp: ModuleType = np
) -> dict[str, Runner]:
    """Return segments that also give the novelty of each exit that has a detector."""

    def run(exit: Exit, known: Mapping[str, Any]) -> dict[str, Any]:
        outputs = segments[exit.name](known)
        score, descriptors = detectors[exit.name].novelty, outputs[exit.descriptor]
        if xp is not np:
            return {**outputs, exit.novelty: score(descriptors, xp)}
        # BLAS rounds by the number of rows, and an answer must not depend on its batch.
        return {**outputs, exit.novelty: score(descriptors.astype(float)).astype("float32")}

    scored = {e.name: functools.partial(run, e) for e in spec.exits if e.name in detectors}
    return {**segments, **scored}


def run_chain(
    policy: Policy,
    segments: Segments,
    pixels: Any,
    sent_to: np.ndarray | None = None,
    backend: Backend = Backend(),  # noqa: B008  It has no state.
) -> Answers:
    """Take each image only as far as the exit that answers it.

    Args:
        policy: Decides at each exit.
        segments: Runs the model's parts.
        pixels: `[images, size, size, bands]`, from `read_batch`.
        sent_to: Int `[images]`, each image's exit, to use in place of a router's choice.
        backend: Where the arrays live.
    """
    spec, xp, known = policy.spec, backend.xp, {PIXELS: pixels}
    if spec.router and sent_to is not None:
        known[ROUTE] = np.eye(len(spec.exits), dtype="float32")[sent_to]
    elif spec.router:
        known |= segments[ROUTE](known)
    waiting = xp.arange(xp.shape(pixels)[0])
    rows, answers = [], []
    for index, exit in enumerate(spec.exits):
        known |= segments[exit.name](known)
        done, *found = policy.decide(index, known, xp)
        done = done[:, 0] | (index == len(spec.exits) - 1)  # Even if a value is not finite.
        here, onwards = backend.rows(done), backend.rows(~done)
        rows.append(backend.take(waiting, here))
        answers.append([rows[-1] * 0 + index, *(backend.take(one, here) for one in found)])
        if backend.none_left(waiting := backend.take(waiting, onwards)):
            break
        known = {name: backend.take(array, onwards) for name, array in known.items()}
    exits, probabilities, novelty, unknown = (
        backend.stitch(rows, parts) for parts in zip(*answers, strict=True)
    )
    return Answers(exits, probabilities, novelty[:, 0], unknown[:, 0])


def every_exit(segments: Segments, pixels: np.ndarray) -> dict[str, np.ndarray]:
    """Return all that the policy would read, for all of a batch at every exit."""
    known = {PIXELS: pixels}
    for run in segments.values():
        known |= run(known)
    return {name: array for name, array in known.items() if len(array.shape) == 2}


def replay(
    policy: Policy, outputs: Mapping[str, np.ndarray], sent_to: np.ndarray | None = None
) -> Answers:
    """Return what `run_chain` would, from the stored outputs of `every_exit`."""

    def stored(known: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {name: array[known[PIXELS]] for name, array in outputs.items()}

    rows = np.arange(len(outputs[policy.spec.exits[0].name]))  # They stand in for the pixels.
    return run_chain(policy, dict.fromkeys(outputs, stored), rows, sent_to)
