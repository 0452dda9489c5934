"""Where pixels lie on the ground, how large they are there, and whether that suits a model."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from sceneadapt.spec.inputs import InputSpec

SCALE_TOLERANCE = 4  # How many times more or less ground than a training image's is accepted.
_COARSEST = 8  # How many times coarser than the training files' a pixel may be.


@dataclass(frozen=True, slots=True)
class Footprint:
    """The ground under one scene.

    Attributes:
        centre: In metres from the middle of the globe, so that scenes in any CRS compare.
        side: In metres, that of a square of the same area.
        crs: As WKT.
        bounds: Left, bottom, right and top in that CRS.
    """

    centre: tuple[float, float, float]
    side: float
    crs: str
    bounds: tuple[float, float, float, float]


@dataclass(frozen=True, slots=True)
class Place:
    """A raster's CRS as WKT, and the first six numbers of its affine transform."""

    crs: str
    transform: tuple[float, ...]

    @property
    def is_on_earth(self) -> bool:
        """Whether it has a longitude and a latitude, as a site's own grid or Mars has not."""
        import pyproj

        ellipsoid = pyproj.CRS(self.crs).ellipsoid
        return bool(ellipsoid and abs(ellipsoid.semi_major_metre / 6_378_137 - 1) < 0.005)

    def shifted(self, row: int, column: int) -> "Place":
        """Return the place of a window that starts at this pixel."""
        a, b, c, d, e, f = self.transform
        return Place(self.crs, (a, b, a * column + b * row + c, d, e, d * column + e * row + f))

    def degrees(self, row: float, column: float) -> list[float]:
        """Return the longitude and the latitude of a point."""
        import pyproj

        way = pyproj.Transformer.from_crs(self.crs, "EPSG:4326", always_xy=True)
        return [
            round(float(one), 9)
            for one in way.transform(*self._in_crs(np.array(row), np.array(column)))
        ]

    def pixel_size(self, row: float, column: float) -> tuple[float, float, float] | None:
        """Return a pixel's height and width in metres and its area, or None off the globe.

        Map units are not metres in degrees, feet or Web Mercator, so this measures on the
        ellipsoid.
        """
        points = self._locate(np.add(row, (0, 1, 0)), np.add(column, (0, 0, 1)))
        down, across = points[1:] - points[0]
        area = float(np.linalg.norm(np.cross(down, across)))
        if not 0 < area < np.inf:
            return None
        return float(np.linalg.norm(down)), float(np.linalg.norm(across)), area

    def footprint(self, height: int, width: int) -> Footprint | None:
        """Return the ground under a raster of this size, or None off the globe."""
        if not (size := self.pixel_size(height / 2, width / 2)):
            return None
        x, y = self._in_crs(np.array([0, 0, height, height]), np.array([0, width, 0, width]))
        centre = self._locate(np.array([height / 2]), np.array([width / 2]))[0].tolist()
        bounds = float(x.min()), float(y.min()), float(x.max()), float(y.max())
        return Footprint(tuple(centre), (size[2] * height * width) ** 0.5, self.crs, bounds)

    def _in_crs(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        a, b, c, d, e, f = self.transform
        return a * columns + b * rows + c, d * columns + e * rows + f

    def _locate(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        points = np.column_stack(_to_metres(self.crs)(*self._in_crs(rows, columns), 0.0 * rows))
        return np.where(np.isfinite(points), points, np.nan)


@functools.lru_cache(256)
def _to_metres(wkt: str) -> Any:
    """Return a function from x, y and z in a CRS to Cartesian metres."""
    import pyproj

    crs = pyproj.CRS(wkt)
    if crs.geodetic_crs is None:  # A site's own flat grid.
        unit = crs.axis_info[0].unit_conversion_factor if crs.axis_info else np.nan
        return lambda *point: tuple(unit * one for one in point)
    geocentric = pyproj.crs.GeocentricCRS(datum=crs.geodetic_crs.datum)
    return pyproj.Transformer.from_crs(crs.to_2d(), geocentric, always_xy=True).transform


def scale_mismatch(metres: float, side: float, input_spec: InputSpec) -> str:
    """Say how an image's ground scale is far from a model's, or return nothing if it is not.

    Args:
        metres: The ground that a side of the image covers.
        side: That side in pixels.
        input_spec: The model's input.
    """
    if not input_spec.ground_metres:
        return ""
    least, most = input_spec.ground_range or (input_spec.ground_metres,) * 2
    pixel = input_spec.ground_metres / (input_spec.source_side or input_spec.size)
    coarsest = _COARSEST * pixel * most / input_spec.ground_metres
    if least / SCALE_TOLERANCE <= metres <= most * SCALE_TOLERANCE and metres / side <= coarsest:
        return ""
    return (
        f"covers {_metres(metres)} in pixels of {_metres(metres / side)}, but this model learned "
        f"from scenes of {_metres(input_spec.ground_metres)} in pixels of {_metres(pixel)}"
    )


def _metres(length: float) -> str:
    return f"{length:,.0f} m" if length >= 10 else f"{length:.2g} m"
