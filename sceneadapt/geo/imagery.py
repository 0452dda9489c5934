"""From what the user gave as imagery to one raster: a file, adjoining ones, or a file a band."""

import math
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

import numpy as np
from rasterio.dtypes import dtype_rev, typename_fwd
from rasterio.enums import MaskFlags

from sceneadapt.data.band_files import band_of, join_band_files
from sceneadapt.data.folders import Walk, is_folder
from sceneadapt.data.rasters import open_raster, place_of
from sceneadapt.data.scenes import Scene
from sceneadapt.data.windows import Imagery
from sceneadapt.errors import DataError, listed
from sceneadapt.spec.inputs import PathLike, Rasters
from sceneadapt.storage.remote import for_gdal, is_remote

MAP_TAG = "TILE_PIXELS"  # Marks a map that sceneadapt made.
MAX_FILES = 20_000


@dataclass(frozen=True)
class _Band:
    """One band of one file. Bands of adjoining files join if their `meaning` is the same."""

    path: str
    index: int
    meaning: dict[str, Any]
    crs: Any
    transform: Any
    shape: tuple[int, int]
    masked: bool

    @property
    def corners(self) -> np.ndarray:
        """The x and y of its top left and bottom right corners."""
        return np.array([self.transform * (0, 0), self.transform * self.shape[::-1]])


def open_imagery(rasters: Rasters, besides: Collection[PathLike] = ()) -> Imagery:
    """Open files and folders as one raster, on the grid of the finest.

    Of a folder's files, those without a place, earlier maps and any of `besides` are passed over.
    """
    given = [rasters] if isinstance(rasters, str | os.PathLike) else rasters
    names, skipped = [os.fsdecode(one) for one in given], set(map(os.path.realpath, besides))
    files = []
    for name in names:
        if is_folder(name):
            found = [file for scene in Walk().scenes_below(name) for file in scene.files]
            files += [f for f in found if os.path.realpath(f) not in skipped and _is_imagery(f)]
        elif os.path.isfile(name) or is_remote(name):
            files.append(name)
        else:
            raise DataError(f"{name} is not a file. Give a raster, such as a GeoTIFF, or a folder.")
    name = listed(names, 2)
    if not 0 < len(files := list(dict.fromkeys(files))) <= MAX_FILES:
        raise DataError(
            f"{name or 'The imagery'} holds {len(files):,} georeferenced rasters. Give from 1 to "
            f"{MAX_FILES:,}."
        )
    if len(files) == 1:
        imagery = Imagery(name, files[0])
    else:
        parts = [_bands_of(scene) for scene in join_band_files(sorted(files))]
        _require_adjoining(parts)
        imagery = Imagery(name, _mosaic(parts), files)
    raster = imagery.reader.raster
    if not imagery.place and (raster.gcps[0] or raster.rpcs):
        raise DataError(f"{name} is placed by control points or RPCs. Run gdalwarp on it first.")
    return imagery


def _is_imagery(path: str) -> bool:
    if "QI_DATA" in path.split(os.sep):  # A Sentinel-2 product's masks and preview.
        return False
    with open_raster(path) as raster:
        return bool(place_of(raster)) and MAP_TAG not in raster.tags()


def _bands_of(scene: Scene) -> list[_Band]:
    bands = []
    for path in scene.files:
        with open_raster(path) as raster:
            t, tags = raster.transform, [one.name for one in raster.colorinterp]
            if not place_of(raster) or t.b or t.d or t.a < 0 or t.e > 0 or "palette" in tags:
                raise DataError(
                    f"{path} cannot be joined to other files, since it has no place, is not north "
                    "up or has a palette. Give it alone, or merge them with gdalwarp."
                )
            for i in range(1 if scene.band_files else raster.count):
                meaning = {
                    "dataType": raster.dtypes[i],
                    "Description": band_of(path) if scene.band_files else raster.descriptions[i],
                    "ColorInterp": None if scene.band_files else tags[i],
                    "NoDataValue": None if (mark := raster.nodatavals[i]) is None else repr(mark),
                    "Scale": raster.scales[i],
                    "Offset": raster.offsets[i],
                }
                masked = MaskFlags.per_dataset in raster.mask_flag_enums[i]
                path = for_gdal(path)
                bands.append(_Band(path, i + 1, meaning, raster.crs, t, raster.shape, masked))
    return bands


def _require_adjoining(parts: Sequence[Sequence[_Band]]) -> None:
    first = parts[0]
    covered: dict[bytes, str] = {}
    for part in parts:
        both = f"{first[0].path} and {part[-1].path}"
        if any(band.crs != first[0].crs for band in part):
            raise DataError(f"{both} are in different CRSs. Bring them into one with gdalwarp.")
        if [band.meaning for band in part] != [band.meaning for band in first]:
            raise DataError(
                f"{both} differ in their bands, types, units or nodata, so they are not parts of "
                "one image. Give only the files that are."
            )
        other = covered.setdefault(part[0].corners.tobytes(), part[0].path)
        if other != part[0].path:
            raise DataError(
                f"{other} and {part[0].path} cover the same ground. Give one of them. If they are "
                "bands of one image, end their names with the band, as in scene_B04.tif."
            )


def _mosaic(parts: Sequence[Sequence[_Band]]) -> bytes:
    """Return a VRT of the parts. Where they overlap, a later one's data lies on top."""
    bands = [band for part in parts for band in part]
    finest = min(bands, key=lambda band: band.transform.a)
    pixel = np.array([finest.transform.a, finest.transform.e])
    in_pixels = np.array([band.corners for band in bands]) / pixel
    origin = in_pixels[:, 0].min(axis=0)
    width, height = (math.ceil(side - 1e-6) for side in in_pixels[:, 1].max(axis=0) - origin)
    root = ElementTree.Element("VRTDataset", rasterXSize=str(width), rasterYSize=str(height))
    left, top = (origin * pixel).tolist()
    transform = left, finest.transform.a, 0, top, 0, finest.transform.e
    _fill(root, SRS=finest.crs.to_wkt(), GeoTransform=", ".join(map(repr, transform)))

    def add_source(to: ElementTree.Element, band: _Band, index: object, clear: object) -> None:
        source = ElementTree.SubElement(to, "ComplexSource")
        _fill(source, SourceFilename=band.path, SourceBand=index, NODATA=clear)
        start, end = (band.corners / pixel - origin).round(6)
        boxes = {"SrcRect": (0, 0, *band.shape[::-1]), "DstRect": (*start, *(end - start))}
        for tag, box in boxes.items():
            keys = "xOff", "yOff", "xSize", "ySize"
            ElementTree.SubElement(source, tag, dict(zip(keys, map(str, box), strict=True)))

    dtype = typename_fwd[dtype_rev[np.result_type(*(b.meaning["dataType"] for b in bands)).name]]
    for same in zip(*parts, strict=True):
        element = ElementTree.SubElement(root, "VRTRasterBand", dataType=dtype)
        _fill(element, **same[0].meaning | {"dataType": None})
        for band in same:
            # Zero is also what lies under them all, so letting it through loses nothing.
            add_source(element, band, band.index, band.meaning["NoDataValue"] or 0)
    if any(b.masked or (len(parts) > 1 and not b.meaning["NoDataValue"]) for b in bands):
        mask = ElementTree.SubElement(root, "MaskBand")
        element = ElementTree.SubElement(mask, "VRTRasterBand", dataType="Byte")
        for part in parts:
            add_source(element, part[0], "mask,1", 0)
    return ElementTree.tostring(root)


def _fill(element: ElementTree.Element, **children: object) -> None:
    for tag, value in children.items():
        if value is not None:
            ElementTree.SubElement(element, tag).text = str(value)
