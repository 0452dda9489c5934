"""Running a batch down the chain of exits on the host."""

from collections.abc import Callable, Mapping

import numpy as np

from sceneadapt.core import stopping
from sceneadapt.core.spec import PIXELS, ROUTE, Spec

# Takes named arrays for some images, and returns others.
Runner = Callable[[Mapping[str, np.ndarray]], Mapping[str, np.ndarray]]
# By exit: gives that exit's probabilities under its name, with whatever later exits will need.
Segments = Mapping[str, Runner]


def every_exit(segments: Segments, pixels: np.ndarray) -> dict[str, np.ndarray]:
    """Return each exit's own probabilities for all of a batch."""
    known = {PIXELS: pixels}
    for run in segments.values():
        known |= run(known)
    return {name: known[name] for name in segments}


def replay(
    spec: Spec,
    outputs: Mapping[str, np.ndarray],
    threshold: tuple[float, ...],
    sent_to: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return what `run_chain` would, from every exit's stored output."""

    def stored(name: str) -> Runner:
        return lambda known: {name: outputs[name][known[PIXELS]]}

    rows = np.arange(len(outputs[spec.exits[0].name]))  # They stand in for the pixels.
    return run_chain(spec, {name: stored(name) for name in outputs}, rows, threshold, sent_to)


def run_chain(
    spec: Spec,
    segments: Segments,
    pixels: np.ndarray,
    threshold: tuple[float, ...],
    sent_to: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Take each image only as far as the exit that answers it.

    Args:
        spec: The model.
        segments: Runs its parts.
        pixels: `[images, size, size, bands]`, from `read_image`.
        threshold: The confidence that an early answer must exceed.
        sent_to: Int `[images]`, each image's exit, to use in place of the router's choice.

    Returns:
        Probabilities as float32 `[images, classes]`, and each image's exit as int `[images]`.
    """
    probabilities = np.zeros((len(pixels), len(spec.classes)), np.float32)
    exits = np.full(len(pixels), -1, np.int8)
    waiting = np.arange(len(pixels))
    known = {PIXELS: pixels}
    if spec.router and sent_to is not None:
        known[ROUTE] = np.eye(len(spec.exits), dtype="float32")[sent_to]
    elif spec.router:
        known[ROUTE] = segments[ROUTE](known)[ROUTE]
    for index, exit in enumerate(spec.exits):
        if not len(waiting):
            break
        known |= segments[exit.name](known)
        own, route = known.pop(exit.name), known.get(ROUTE)
        done = stopping.answers(spec, index, own, route, threshold)
        probabilities[waiting[done]] = stopping.over_all_classes(spec, index, own, route)[done]
        exits[waiting[done]] = index
        waiting = waiting[~done]
        known = {name: array[~done] for name, array in known.items()}
    return probabilities, exits
