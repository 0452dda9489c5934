"""Scenes that are stored as a file for each band, as Sentinel-2 and Landsat come."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence

from sceneadapt.data.bands import band_order
from sceneadapt.data.rasters import open_raster
from sceneadapt.data.scenes import Scene
from sceneadapt.errors import ImageError

_NAME = re.compile(
    r"(.*[_.\- ]|)((?:b|band_?)\d\d?a?|coastal|red|green|blue|nir|swir\d\d?|vv|vh)"
    r"(?:_\d\dm)?(\.\w+)",
    re.IGNORECASE,
)


def band_of(path: str) -> str:
    """Return the band that a file's name ends in, or an empty string."""
    found = _NAME.fullmatch(os.path.basename(path))
    return found[2] if found else ""


def join_band_files(paths: Sequence[str]) -> list[Scene]:
    """Return the scenes among the images of one folder, in order of their paths.

    Files of one band each whose names differ only in that band make one scene. Other files that
    start the same way, such as a preview or a quality mask, are no scenes.
    """
    stacks = defaultdict(list)
    for path in paths:
        if found := _NAME.fullmatch(os.path.basename(path)):
            stacks[found[1], found[3]].append(path)
    one_band: dict[tuple[str, ...], bool] = {}  # Opening one file of each kind of stack is enough.
    scenes = {}
    for (start, suffix), files in stacks.items():
        orders = [band_order(band_of(file)) for file in files]
        if len(files) < 2 or not all(orders):
            continue
        # Of a band that comes at several resolutions, the finest has the first name.
        files = [
            file for _, file in sorted(dict(zip(orders[::-1], files[::-1], strict=True)).items())
        ]
        kind = suffix, *map(band_of, files)
        if kind not in one_band:
            one_band[kind] = _has_one_band(files[0])
        if one_band[kind]:
            pattern = os.path.join(os.path.dirname(files[0]), f"{start}*{suffix}")
            scenes[start] = Scene(pattern, band_files=tuple(files))
    if not scenes:
        return [Scene(path) for path in paths]
    lengths = set(map(len, scenes))
    names = {path: os.path.basename(path) for path in paths}
    others = [Scene(path) for path in paths if not any(names[path][:n] in scenes for n in lengths)]
    if len(scenes) == 1 and not others:
        (only,) = scenes.values()
        return [Scene(os.path.dirname(only.path) or os.curdir, band_files=only.band_files)]
    return sorted([*scenes.values(), *others], key=lambda scene: scene.path)


def _has_one_band(path: str) -> bool:
    try:
        with open_raster(path) as raster:
            return bool(raster.count == 1)
    except ImageError:
        return True  # Reading the scene will name the damage.
