"""One pass over a set's files before any long work: what they hold, and which are bad."""

import functools
import hashlib
import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from sceneadapt import progress
from sceneadapt.data.decoded import Decoded
from sceneadapt.data.decoding import decode, fetching
from sceneadapt.data.fingerprints import fingerprint
from sceneadapt.data.ground import Place
from sceneadapt.data.nodata import EMPTY_SHARE, find_missing, mark_gaps
from sceneadapt.data.rasters import open_raster, place_of
from sceneadapt.data.scenes import Scene
from sceneadapt.errors import ImageError, listed, require_no_problems, warn
from sceneadapt.parallel import chunked, in_parallel
from sceneadapt.spec.inputs import RGB, Nodata

_DETAIL = 512  # A larger scene is thinned to about this side, to find its gaps and fingerprint.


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
    band_names: tuple[str, ...]
    units: tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class Survey:
    """What a set's files hold.

    Attributes:
        scenes: Those that can be used, with their digests, fingerprints and footprints.
        layouts: Of each of those, by path.
        empty: The paths of those that have no data.
        problems: A message for each that cannot be read.
    """

    scenes: list[Scene]
    layouts: dict[str, Layout]
    empty: list[str]
    problems: list[str]

    def require_readable(self) -> "Survey":
        """Raise one error that names every bad file, and name the empty ones that are left out."""
        require_no_problems(self.problems)
        if not self.scenes:
            raise ImageError(
                f"No image has any data: {listed(self.empty, 3)}. If flat black or white is a "
                "measurement here, pass --nodata none."
            )
        if self.empty:
            warn(
                f"Leaving out {len(self.empty):,} images that are mostly without data: "
                f"{listed(self.empty, 3)}. If flat black or white is a measurement here, pass "
                "--nodata none."
            )
        return self


def survey(scenes: Sequence[Scene], nodata: Nodata | None = None) -> Survey:
    """Decode every scene once. `nodata` is the option of that name."""
    found = Survey([], {}, [], [])
    parts = in_parallel(
        lambda chunk: [_inspect(one, nodata) for one in chunk], map(fetching, chunked(scenes, 32))
    )
    results = itertools.chain.from_iterable(progress.counted("Checking images", len(scenes), parts))
    for result, scene in zip(results, scenes, strict=True):
        if result is None:
            found.empty.append(scene.path)
        elif isinstance(result, str):
            found.problems.append(result)
        else:
            found.scenes.append(result[0])
            found.layouts[scene.path] = result[1]
    return found


_shared_layout = functools.lru_cache(1024)(Layout)  # Most files of a set have the same one.


def _inspect(scene: Scene, nodata: Nodata | None) -> tuple[Scene, Layout] | str | None:
    """Return a scene with what was found, or why it cannot be read, or None if it is empty."""
    try:
        decoded = decode(scene)
        place = decoded.place or _place_beside(scene.path)
    except ImageError as error:
        return str(error)
    height, width, stored = decoded.values.shape
    bands, names = tuple(range(1, 1 + stored - decoded.alpha)), decoded.band_names
    if len(bands) == 1 and decoded.values.dtype == np.uint8:
        bands, names = (1, 1, 1), RGB
    measured = decoded.select(bands)
    steps = (slice(None, None, max(1, side // _DETAIL)) for side in (height, width))
    if (grey := _grey(mark_gaps(measured.crop(*steps), nodata))) is None:
        return None
    # Stored models and study logs know images by this hash, so it must never change.
    values = np.ascontiguousarray(measured.values)
    digest = hashlib.sha1(values.data, usedforsecurity=False).digest()[:8]
    first = values[0, 0].tobytes() * width
    scene = replace(
        scene,
        content=None if scene.url else scene.content,
        digest=int.from_bytes(digest, "little"),
        # Windows are told apart by their places, and may have too few pixels for this.
        fingerprint=b"" if scene.window else fingerprint(grey),
        footprint=place.footprint(height, width) if place else None,
        blank=all(row.tobytes() == first for row in values),
    )
    kind = len(bands), stored, values.dtype.name, names, decoded.units
    return scene, _shared_layout(height, width, *kind)


def _place_beside(path: str) -> Place | None:
    """Return the place of a JPEG or a PNG that GDAL wrote, which keeps its CRS in a sidecar."""
    if not os.path.exists(f"{path}.aux.xml"):
        return None
    with open_raster(path) as raster:
        return place_of(raster)


def _grey(decoded: Decoded) -> np.ndarray | None:
    """Return the mean of the bands with its gaps filled, or None if the image is empty."""
    values, missing = decoded.values, find_missing(decoded)
    if missing is None and values.shape[-1] == 3 and values.dtype == np.uint8:
        return cv2.transform(values.astype(np.float32), np.full((1, 3), 1 / 3, np.float32))
    if missing is None:
        return values.mean(axis=-1, dtype=np.float32)
    if missing.all(-1).mean() > EMPTY_SHARE:
        return None
    grey = np.ma.array(np.where(missing, 0, values), mask=missing).mean(axis=-1)
    return grey.filled(grey.mean()).astype(np.float32)
