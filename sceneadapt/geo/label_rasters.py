"""A raster of class numbers, as the shapes of its patches."""

import math

import numpy as np
import rasterio
import rasterio.warp
import shapely
from rasterio import features

from sceneadapt.data.rasters import open_raster, place_of
from sceneadapt.data.sources import MAX_CLASSES
from sceneadapt.data.windows import Imagery
from sceneadapt.errors import DataError, warn
from sceneadapt.geo.vectors import Shapes, in_pixels
from sceneadapt.spec.inputs import PathLike

_MOST_CELLS = 2048  # A side. A larger raster is thinned.
_MOST_PATCHES = 2000  # Of a class. A land-cover product may have millions of specks.


def read_patches(path: PathLike, imagery: Imagery) -> Shapes:
    """Return the patches of one value that lie on the imagery, with a `label` column."""
    with open_raster(path) as raster:
        tags, ground = raster.tags(1), imagery.reader.raster
        if (raster.count > 1 and "CLASS_0" not in tags) or not place_of(raster):
            raise DataError(f"{path} is no label raster: that has one band, and a CRS.")
        bounds = rasterio.warp.transform_bounds(
            ground.crs or raster.crs, raster.crs, *ground.bounds
        )
        corners = np.array([~raster.transform * bounds[:2], ~raster.transform * bounds[2:]])
        left, top = np.floor(corners.min(axis=0)).clip(0).astype(int).tolist()
        right, bottom = (
            np.ceil(corners.max(axis=0)).clip(0, raster.shape[::-1]).astype(int).tolist()
        )
        if right <= left or bottom <= top:
            raise DataError(f"{path} lies off {imagery.name}. Check both, and their CRSs.")
        step = math.ceil(max(right - left, bottom - top) / _MOST_CELLS)
        shape = math.ceil((bottom - top) / step), math.ceil((right - left) / step)
        values = raster.read(1, window=((top, bottom), (left, right)), out_shape=shape, masked=True)
        transform = (
            raster.transform
            * rasterio.Affine.translation(left, top)
            * rasterio.Affine.scale((right - left) / shape[1], (bottom - top) / shape[0])
        )
        crs, marked = raster.crs.to_wkt(), raster.nodata is not None
    values = np.ma.masked_invalid(values)
    values = np.ma.masked_equal(values, int(tags["UNKNOWN"])) if "UNKNOWN" in tags else values
    if not marked and "CLASS_0" not in tags and (values == 0).any():
        warn(f"{path} declares no nodata value, so 0 is taken as ground without a label.")
        values = np.ma.masked_equal(values, 0)
    classes = np.unique(values.compressed())
    if not 0 < len(classes) <= MAX_CLASSES or (classes % 1).any():
        raise DataError(f"{path} must hold class numbers, but has {len(classes):,} other values.")
    patches, labels = _patches(
        values.filled(0).astype("int32"), ~np.ma.getmaskarray(values), transform
    )
    names = [tags.get(f"CLASS_{value}", str(value)) for value in labels]
    geometries = in_pixels(np.array(patches), crs, imagery, str(path))
    return Shapes(np.arange(len(names)), geometries, {"label": names})


def _patches(
    values: np.ndarray, labelled: np.ndarray, transform: rasterio.Affine
) -> tuple[list[shapely.Geometry], list[int]]:
    """Return polygons and their values: for each value, all or an even sample of its patches."""
    random = np.random.default_rng(0)
    kept: dict[int, list[shapely.Geometry]] = {}
    met: dict[int, int] = {}
    for shape, value in features.shapes(values, labelled, transform=transform):
        own = kept.setdefault(key := int(value), [])
        met[key] = met.get(key, 0) + 1
        if len(own) < _MOST_PATCHES:
            own.append(shapely.geometry.shape(shape))
        elif (place := random.integers(met[key])) < _MOST_PATCHES:
            own[place] = shapely.geometry.shape(shape)
    return [one for own in kept.values() for one in own], [
        k for k, own in kept.items() for _ in own
    ]
