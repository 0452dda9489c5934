"""One pass over a set's files before any long work: what they hold, and which are bad."""

import hashlib
import itertools
import math
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sceneadapt.core import progress
from sceneadapt.core.pixels import Pixels
from sceneadapt.core.workers import chunked, in_parallel
from sceneadapt.data.decoding import Decoded, decode
from sceneadapt.data.images import find_missing
from sceneadapt.data.scenes import Scene
from sceneadapt.errors import DataError, ImageError, SettingError, require_no_problems

_STATISTICS_IMAGES = 1000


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


def typical_side(found: Survey) -> int:
    """Return the median image's side in pixels."""
    return round(np.median([math.sqrt(one.height * one.width) for one in found.layouts.values()]))


def learn_pixels(
    found: Survey, training: Sequence[Scene], size: int, bands: tuple[int, ...] | None
) -> Pixels:
    """Return the input of a model for these files, with each band's scaling from `training`."""
    kinds = Counter((one.bands, one.dtype) for one in found.layouts.values())
    (count, dtype), _ = kinds.most_common(1)[0]
    require_no_problems(
        [
            f"{path} has {one.bands} bands of {one.dtype}, but most images have {count} of {dtype}."
            for path, one in found.layouts.items()
            if one.dtype != dtype or count not in (one.bands, one.stored)
        ]
    )
    bands = bands or tuple(range(1, count + 1))
    if not 1 <= min(bands) <= max(bands) <= count:
        raise SettingError(
            f"--bands is {','.join(map(str, bands))}, but the images have bands 1 to {count}."
        )
    sample = training[:: math.ceil(len(training) / _STATISTICS_IMAGES)]
    if dtype == "uint8" and len(bands) == 3:
        # Pictures keep the scaling that the pretrained weights know.
        grounds = [
            decode(scene.path, 1).ground_metres for scene in sample[:: len(sample) // 15 + 1]
        ]
        return Pixels(
            size=size,
            source_bands=count,
            bands=bands,
            source_side=typical_side(found),
            ground_metres=_usual(grounds),
        )
    thinned, grounds, marks = zip(*in_parallel(lambda s: _thin(s, bands), sample), strict=True)
    nodata = statistics.mode(marks)
    values = np.ma.concatenate(thinned)
    if not values.count(axis=0).all():
        raise DataError("A band holds no data in the training images. Leave it out with --bands.")
    return Pixels(
        size=size,
        dtype=dtype,
        source_bands=count,
        bands=bands,
        mean=values.mean(axis=0).tolist(),
        deviation=[deviation or 1.0 for deviation in values.std(axis=0).tolist()],
        nodata=nodata if dtype != "uint8" and nodata is not None and abs(nodata) < 1e30 else None,
        value_range=(0, 255) if dtype == "uint8" else (values.min(), values.max()),
        source_side=typical_side(found),
        ground_metres=_usual(grounds),
    )


def _thin(scene: Scene, bands: tuple[int, ...]) -> tuple[np.ndarray, float | None, float | None]:
    """Return about 1,000 pixels as masked `[n, bands]`, its ground and nodata."""
    decoded = decode(scene.path)
    stored = decoded.values.shape[-1]
    values = decoded.values[..., np.subtract(bands, 1)]
    missing = find_missing(decoded, values, stored not in bands and decoded.has_alpha())
    step = max(1, min(values.shape[:2]) // 32)
    thinned = np.ma.array(values, mask=missing if missing is not None else False)[::step, ::step]
    return thinned.reshape(-1, len(bands)).astype(float), decoded.ground_metres, decoded.nodata


def _usual(grounds: Sequence[float | None]) -> float | None:
    known = [ground for ground in grounds if ground]
    return float(np.median(known)) if len(known) == len(grounds) else None
