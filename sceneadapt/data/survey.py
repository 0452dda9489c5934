"""One pass over a set's files before any long work: what they hold, and which are bad."""

import hashlib
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sceneadapt.core import progress
from sceneadapt.core.workers import chunked, in_parallel
from sceneadapt.data.decoded import Decoded
from sceneadapt.data.decoding import decode
from sceneadapt.data.scenes import Scene
from sceneadapt.errors import ImageError, require_no_problems


@dataclass(frozen=True, slots=True)
class Layout:
    """What one file holds.

    `bands` does not count alpha, and is 3 for 8-bit grey. `stored` counts every band, because one
    that is all black or white in a file looks like alpha there and may be measured in the rest.
    """

    height: int
    width: int
    bands: int
    stored: int
    dtype: str


@dataclass(frozen=True)
class Survey:
    """The readable scenes with their digests, each path's layout, and a message for each other."""

    scenes: list[Scene]
    layouts: dict[str, Layout]
    problems: list[str]

    def require_readable(self) -> None:
        """Raise one error that names every bad file."""
        require_no_problems(self.problems)


def survey(scenes: Sequence[Scene]) -> Survey:
    """Decode every scene once."""
    found = Survey([], {}, [])
    parts = in_parallel(lambda chunk: list(map(_inspect, chunk)), chunked(scenes, 32))
    for result in itertools.chain.from_iterable(
        progress.counted("Checking images", len(scenes), parts)
    ):
        if isinstance(result, str):
            found.problems.append(result)
        else:
            found.scenes.append(result[0])
            found.layouts[result[0].path] = result[1]
    return found


def _inspect(scene: Scene) -> tuple[Scene, Layout] | str:
    try:
        decoded = decode(scene.path)
    except ImageError as error:
        return str(error)
    values = np.ascontiguousarray(_measured(decoded))
    digest = hashlib.sha1(values.data, usedforsecurity=False).digest()[:8]
    height, width, bands = values.shape
    first = values[0, 0].tobytes()
    blank = values[0].tobytes() == first * width and values.tobytes() == first * (height * width)
    layout = Layout(height, width, bands, decoded.values.shape[-1], values.dtype.name)
    return replace(scene, digest=int.from_bytes(digest, "little"), blank=blank), layout


def _measured(decoded: Decoded) -> np.ndarray:
    values = decoded.values[..., :-1] if decoded.has_alpha() else decoded.values
    return values.repeat(3, -1) if values.shape[-1] == 1 and values.dtype == np.uint8 else values
