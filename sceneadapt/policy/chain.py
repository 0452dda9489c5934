"""The one loop that takes a batch down the chain of exits, on the host and inside a graph."""

from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from sceneadapt.policy.stopping import Policy
from sceneadapt.spec.model import PIXELS, ROUTE

# Takes named arrays for some images, and returns others.
Runner = Callable[[Mapping[str, np.ndarray]], Mapping[str, np.ndarray]]
# By exit: gives that exit's probabilities under its name, with whatever later exits will need.
Segments = Mapping[str, Runner]


class Answers(NamedTuple):
    """For each image of a batch: the int exit that answered, and the rest of its `Decision`."""

    exits: Any
    probabilities: Any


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
    return Answers(*(backend.stitch(rows, parts) for parts in zip(*answers, strict=True)))


def every_exit(segments: Segments, pixels: np.ndarray) -> dict[str, np.ndarray]:
    """Return all that the policy would read, for all of a batch at every exit."""
    known = {PIXELS: pixels}
    for run in segments.values():
        known |= run(known)
    return {name: array for name, array in known.items() if array.ndim == 2}


def replay(
    policy: Policy, outputs: Mapping[str, np.ndarray], sent_to: np.ndarray | None = None
) -> Answers:
    """Return what `run_chain` would, from the stored outputs of `every_exit`."""

    def stored(known: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {name: array[known[PIXELS]] for name, array in outputs.items()}

    rows = np.arange(len(outputs[policy.spec.exits[0].name]))  # They stand in for the pixels.
    return run_chain(policy, dict.fromkeys(outputs, stored), rows, sent_to)
