"""Reading TIFF, GeoTIFF and JPEG 2000 with rasterio, which is imported only when one is met."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sceneadapt.core.outputs import PathLike
from sceneadapt.data.decoded import Decoded, damaged
from sceneadapt.errors import ImageError

if TYPE_CHECKING:
    from rasterio.io import DatasetReader
    from rasterio.windows import Window

_GDAL_SETTINGS = {
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",  # Or reading a whole folder would be quadratic.
    "GDAL_ERROR_ON_LIBJPEG_WARNING": "TRUE",  # Or a truncated JPEG would end in grey.
}


@contextmanager
def open_raster(
    path: PathLike, driver: str | None = None, cache_megabytes: int | None = None
) -> Iterator["DatasetReader"]:
    """Open a local raster with rasterio, turning its errors into `ImageError`."""
    import rasterio

    warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)
    cache = {"GDAL_CACHEMAX": cache_megabytes * 2**20} if cache_megabytes else {}
    with rasterio.Env(**_GDAL_SETTINGS, **cache):
        with _blaming(path):
            raster = rasterio.open(Path(path).absolute(), driver=driver)
        with raster:
            yield raster


@contextmanager
def _blaming(path: PathLike) -> Iterator[None]:
    from rasterio.errors import RasterioError

    try:
        yield
    except UnicodeError as error:
        raise ImageError(f"{path} is not named in UTF-8, which GDAL needs. Rename it.") from error
    except RasterioError as error:
        raise damaged(path) from error


def read_raster(raster: "DatasetReader", window: "Window | None" = None) -> Decoded:
    """Read all bands of a raster, or of a window of it."""
    from rasterio.enums import ColorInterp, MaskFlags

    if raster.dtypes[0].startswith("complex"):
        raise ImageError(f"{raster.name} holds complex numbers. Save their amplitude instead.")
    shape = (window.height, window.width) if window else raster.shape
    values = np.empty((*shape, raster.count), np.result_type(*raster.dtypes))
    nodata, masked = raster.nodata, None
    with _blaming(raster.name):
        raster.read(window=window, out=np.moveaxis(values, -1, 0))
        if raster.mask_flag_enums[0] == [MaskFlags.per_dataset]:
            masked = raster.read_masks(1, window=window) == 0
    if raster.colorinterp[0] == ColorInterp.palette:
        colours = np.array(list(raster.colormap(1).values()), np.uint8)[values[..., 0]]
        values, masked, nodata = colours[..., :3], colours[..., 3] == 0, None
    metres = None if window else pixel_metres(raster)
    return Decoded(
        raster.name,
        values,
        nodata,
        alpha=raster.colorinterp[-1] == ColorInterp.alpha and values.shape[-1] == raster.count > 1,
        masked=masked,
        ground_metres=metres and metres * (values.shape[0] * values.shape[1]) ** 0.5,
    )


def pixel_metres(raster: "DatasetReader", row: int | None = None) -> float | None:
    """Return the side on the ground of a pixel midway along a row, or None if it is unknown."""
    from rasterio.warp import transform

    if not raster.crs or not (raster.crs.is_geographic or raster.crs.is_projected):
        return None
    # Map units are not metres in degrees, feet or Web Mercator, so measure on the globe.
    row = raster.height // 2 if row is None else row
    middle = raster.xy(np.add(row, (0, 0, 1)), np.add(raster.width // 2, (0, 1, 0)))
    try:
        east, north = np.radians(transform(raster.crs, "EPSG:4326", *middle))
    except Exception:  # Another planet, or off the projection. GDAL's errors have no public class.
        return None
    if not np.isfinite([east, north]).all():
        return None
    eastward = (east[1:] - east[0] + np.pi) % (2 * np.pi) - np.pi
    steps = np.array([eastward * np.cos(north[0]), north[1:] - north[0]])
    # The geometric mean of the WGS 84 ellipsoid's two radii of curvature at this latitude.
    radius = 6_356_752.3 / (1 - 0.00669438 * np.sin(north[0]) ** 2)
    return float(radius * abs(np.linalg.det(steps)) ** 0.5) or None
