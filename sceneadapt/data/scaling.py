"""Learning a model's input from its training files: their size, bands and range."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence

import numpy as np

from sceneadapt.core.pixels import Pixels
from sceneadapt.core.workers import in_parallel
from sceneadapt.data.decoding import decode
from sceneadapt.data.images import find_missing
from sceneadapt.data.scenes import Scene
from sceneadapt.data.survey import Survey
from sceneadapt.errors import DataError, SettingError, require_no_problems

_STATISTICS_IMAGES = 1000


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
