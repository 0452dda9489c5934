"""Reading shapes in any format and CRS that OGR knows, as shapes in some imagery's pixels."""

import math
import os
import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
import shapely

from sceneadapt.data.folders import suffix_of
from sceneadapt.data.ground import Place
from sceneadapt.data.tables import NoHeaderError, Row, read_table
from sceneadapt.data.windows import Imagery
from sceneadapt.errors import DataError, listed, warn
from sceneadapt.spec.inputs import PathLike

MAX_SHAPES = 2_000_000
_LAYER = "|layername="  # As QGIS writes the source of one layer.
_DEGREES = ("longitude", "lon", "long", "lng")
_ALIASES = {"x": (*_DEGREES, "easting"), "y": ("latitude", "lat", "northing"), "wkt": ("geometry",)}


@dataclass(frozen=True)
class Shapes:
    """Features on some imagery.

    Attributes:
        numbers: Int `[shapes]`, their ids in the file, as QGIS shows them.
        geometries: Shapely's, with columns of the imagery as x and rows as y. None where lacking.
        columns: Their attributes as text, empty where there is none.
    """

    numbers: np.ndarray
    geometries: np.ndarray
    columns: dict[str, list[str]]

    def take(self, rows: np.ndarray) -> "Shapes":
        """Return some of them."""
        columns = {name: [one[row] for row in rows.tolist()] for name, one in self.columns.items()}
        return Shapes(self.numbers[rows], self.geometries[rows], columns)

    def in_parts(self) -> "Shapes":
        """Return each part of a multi-part feature, as a dissolve makes, as a shape of its own."""
        parts, rows = shapely.get_parts(self.geometries, return_index=True)
        lacking = np.setdiff1d(np.arange(len(self.numbers)), rows)
        geometries = np.concatenate([parts, self.geometries[lacking]])
        return replace(self.take(np.concatenate([rows, lacking])), geometries=geometries)


def file_of(source: PathLike) -> str:
    """Return a source without the layer that it may name."""
    return os.fspath(source).partition(_LAYER)[0]


def read_shapes(source: PathLike, imagery: Imagery) -> Shapes:
    """Read a vector file, or one layer of it as `FILE|layername=NAME`."""
    path, _, layer = os.fspath(source).partition(_LAYER)
    if not os.path.exists(path):
        raise DataError(f"{path} does not exist. Check the path.")
    if os.path.isdir(path) and any(map(os.path.isdir, Path(path).iterdir())):
        raise DataError(
            f"{path} holds folders, not shapes. Class folders cannot go with --imagery."
        )
    if suffix_of(path) in (".csv", ".tsv"):
        return _read_table(Path(path), imagery)
    import pyogrio  # The small install leaves it out.

    try:
        with warnings.catch_warnings(action="ignore"):  # OGR's remarks are of no use to the user.
            layers = [name for name, kind in pyogrio.list_layers(os.path.abspath(path)) if kind]
            if len(layers) > 1 and not layer:
                raise DataError(
                    f"{path} has the layers {listed(layers, 20)}. Name one, as in "
                    f"'{path}{_LAYER}{layers[0]}'."
                )
            meta, numbers, encoded, fields = pyogrio.raw.read(
                os.path.abspath(path),
                layer=layer or next(iter(layers), None),
                force_2d=True,
                return_fids=True,
                max_features=MAX_SHAPES + 1,
            )
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError, UnicodeError) as error:
        raise DataError(
            f"{path} cannot be read as polygons or points: {str(error).partition(';')[0]}"
        ) from error
    if encoded is None or not 0 < len(encoded) <= MAX_SHAPES:
        raise DataError(f"{path} must hold from 1 to {MAX_SHAPES:,} polygons or points.")
    geometries = shapely.from_wkb(encoded, on_invalid="ignore")
    columns = {
        name: list(map(_text, one)) for name, one in zip(meta["fields"], fields, strict=True)
    }
    return Shapes(numbers, in_pixels(geometries, meta["crs"], imagery, path), columns)


def _read_table(path: Path, imagery: Imagery) -> Shapes:
    """Read points from two columns, or shapes from a column of WKT. Lines stand in for ids."""
    try:
        rows = read_table(path, ("x", "y"), aliases=_ALIASES)
        geometries = shapely.points(
            [(_coordinate(row, "x"), _coordinate(row, "y")) for row in rows]
        )
        crs = "EPSG:4326" if rows[0].header.heading("x") in _DEGREES else None
    except NoHeaderError:
        try:
            rows, crs = read_table(path, ("wkt",), aliases=_ALIASES), None
        except NoHeaderError:
            raise DataError(f"{path} needs the columns longitude,latitude or x,y or WKT.") from None
        geometries = shapely.force_2d(shapely.from_wkt([row["wkt"] for row in rows], "ignore"))
    columns = {name: [row.other(name) for row in rows] for name in rows[0].header.others}
    lines = np.array([row.line for row in rows])
    return Shapes(lines, in_pixels(geometries, crs, imagery, str(path)), columns)


def _coordinate(row: Row, column: str) -> float:
    with suppress(ValueError):
        if math.isfinite(value := float(row[column].replace(",", ".").replace("\u2212", "-"))):
            return value
    raise row.error(f"{row[column]!r} is no coordinate. Give a plain number, such as -78.7.")


def _text(value: Any) -> str:
    if isinstance(value, float | np.floating):  # Whole numbers come as these if any is missing.
        return "" if np.isnan(value) else f"{value:.15g}"
    return "" if value is None else str(value).strip()


def in_pixels(geometries: np.ndarray, crs: str | None, imagery: Imagery, name: str) -> np.ndarray:
    """Return geometries in the imagery's columns and rows, or None for one with no place there."""
    place, raster = _require_place(imagery), imagery.reader.raster
    if not crs:
        in_degrees = (abs(shapely.get_coordinates(geometries)) <= (360, 90)).all()
        crs = "EPSG:4326" if in_degrees and not raster.crs.is_geographic else place.crs
        taken = "the imagery's" if crs == place.crs else "longitude and latitude"
        warn(f"{name} names no CRS, so it is taken to be in {taken}.")
    (a, b, c), (d, e, f), _ = np.reshape(~raster.transform, (3, 3))
    try:
        same = pyproj.CRS(crs) == pyproj.CRS(place.crs)
        way = None if same else pyproj.Transformer.from_crs(crs, place.crs, always_xy=True)
    except pyproj.exceptions.ProjError as error:
        raise DataError(f"The CRS of {name} cannot be brought into the imagery's.") from error

    def convert(points: np.ndarray) -> np.ndarray:
        x, y = way.transform(*points.T) if way else points.T
        with np.errstate(invalid="ignore"):
            pixels = np.column_stack([a * x + b * y + c, d * x + e * y + f])
        return np.nan_to_num(pixels, nan=-1e12, posinf=1e12, neginf=-1e12)

    return shapely.transform(geometries, convert)


def _require_place(imagery: Imagery) -> Place:
    if not imagery.place:
        raise DataError(f"{imagery.name} is not placed on the ground, so no shape can lie on it.")
    return imagery.place


def read_region(source: PathLike, imagery: Imagery) -> shapely.Geometry:
    """Return the part of the imagery that a file's polygons cover, in its pixels."""
    height, width = imagery.reader.raster.shape
    found = shapely.make_valid(read_shapes(source, imagery).geometries, method="structure")
    region = shapely.union_all(found[shapely.area(found) > 0]) & shapely.box(0, 0, width, height)
    if not region.area:
        raise DataError(
            f"No polygon of {source} lies on {imagery.name}. Check both, and their CRSs."
        )
    shapely.prepare(region)
    return region
