"""The map's GeoTIFF, and the area that each class covers."""

import colorsys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.io import DatasetReader
from rasterio.windows import Window

from sceneadapt.core.spec import Spec
from sceneadapt.core.text import table
from sceneadapt.data.rasters import pixel_metres
from sceneadapt.geo.grid import Grid
from sceneadapt.geo.mapping import CellRow

AREA_COLUMNS = ("value", "class", "cells", "share", "square_kilometres")
AreaRow = tuple[int, str, int, float, float | None]


@dataclass(frozen=True, repr=False)
class SceneMap:
    """A finished map.

    Attributes:
        files: By kind: `map`, `style`, `preview`, `areas` and, if asked for, `geojson`.
        classes: The class that each value of band 1 stands for.
        tile: A tile's side in the source's pixels.
        stride: A cell's side in the source's pixels.
        areas: A row of `AREA_COLUMNS` for each class on the map, largest first. The share is of
            the mapped pixels; square kilometres are None for a source with no CRS.
    """

    files: dict[str, Path]
    classes: tuple[str, ...]
    tile: int
    stride: int
    areas: list[AreaRow]

    def to_dict(self) -> dict[str, object]:
        """Return the attributes, as `map --json` prints them."""
        return vars(self) | {
            "files": {kind: str(path) for kind, path in self.files.items()},
            "areas": [dict(zip(AREA_COLUMNS, row, strict=True)) for row in self.areas],
        }

    def __repr__(self) -> str:
        written = ", ".join(map(str, self.files.values()))
        grid = f"Tiles of {self.tile} px every {self.stride} px"
        return f"{table(AREA_COLUMNS, self.areas)}\n\n{grid}. Wrote {written}"


def class_colours(count: int) -> list[str]:
    """Return a colour for each class as `#rrggbb`, with neighbours in the list far apart."""
    shades = ((0.45, 0.65), (0.7, 0.7), (0.3, 0.55))
    colours = (colorsys.hls_to_rgb(i * 0.618034 % 1, *shades[i % 3]) for i in range(count))
    return ["#" + bytes(round(255 * part) for part in colour).hex() for colour in colours]


def write_map(
    path: Path, source: DatasetReader, grid: Grid, spec: Spec, rows: Iterable[CellRow]
) -> list[AreaRow]:
    """Write a cloud-optimised GeoTIFF of class, percent confidence and exit; return the areas."""
    dtype = "uint8" if len(spec.classes) <= 255 else "uint16"
    nodata = np.iinfo(dtype).max
    height, width = grid.shape
    a, b, c, d, e, f = source.transform[:6]
    transform = rasterio.Affine(
        a * grid.stride, b * grid.stride, c, d * grid.stride, e * grid.stride, f
    )
    widths = np.array([(cell := grid.cell(column, 1)).stop - cell.start for column in range(width)])
    cells, pixels, metres = np.zeros((3, len(spec.classes)))
    plain = path.with_name(f"{path.name}.plain")
    with rasterio.open(
        plain, "w", "GTiff", width, height, 3, source.crs, transform, dtype, nodata
    ) as out:
        for index, row in enumerate(rows):
            mapped, down = row.classes >= 0, grid.cell(index, 0)
            bands = np.where(
                mapped, [row.classes, np.rint(100 * row.confidences), row.exits], nodata
            )
            out.write(bands[:, None].astype(dtype), window=Window(0, index, width, 1))
            # Cells at the edge count only what lies inside the raster.
            covered = np.bincount(
                row.classes[mapped], widths[mapped] * (down.stop - down.start), len(cells)
            )
            cells += np.bincount(row.classes[mapped], minlength=len(cells))
            pixels += covered
            metres += covered * (pixel_metres(source, (down.start + down.stop) // 2) or np.nan) ** 2
        out.descriptions = "class", "confidence", "exit"
        out.scales = 1, 0.01, 1
        out.update_tags(1, **{f"CLASS_{value}": name for value, name in enumerate(spec.classes)})
        out.update_tags(3, **{f"EXIT_{value}": name for value, name in enumerate(spec.exit_names)})
        out.update_tags(TILE_PIXELS=grid.tile, STRIDE_PIXELS=grid.stride)
    rasterio.shutil.copy(plain, path, driver="COG", compress="deflate", resampling="nearest")
    plain.unlink()
    return [
        (
            value,
            spec.classes[value],
            int(cells[value]),
            float(pixels[value] / pixels.sum()),
            None if np.isnan(metres[value]) else float(metres[value] / 1e6),
        )
        for value in np.argsort(-pixels, kind="stable").tolist()
        if cells[value]
    ]
