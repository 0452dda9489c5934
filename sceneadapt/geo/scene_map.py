"""The map's GeoTIFF, and the area that each class covers."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.io import DatasetReader
from rasterio.windows import Window

from sceneadapt.data.rasters import open_raster, place_of
from sceneadapt.geo.areas import AREA_COLUMNS, AreaRow, Estimate
from sceneadapt.geo.grid import Grid
from sceneadapt.geo.imagery import MAP_TAG
from sceneadapt.geo.map_bands import MapBands
from sceneadapt.geo.mapping import CellRow
from sceneadapt.geo.sidecars import write_crs
from sceneadapt.text import table


@dataclass(frozen=True, repr=False)
class SceneMap:
    """A finished map.

    Attributes:
        files: By kind: `map`, `style`, `preview`, `page`, `areas` and, if asked for, `geojson`
            and `gpkg`. Each is a `Path`, or a URL.
        classes: The class that each value of band 1 stands for, or with several labels each band.
        tile: A tile's height in the source's pixels.
        stride: A cell's height in the source's pixels.
        areas: A row of `AREA_COLUMNS` for each class on the map and for unknown cells, largest
            first. The share is of the mapped pixels;
            square kilometres are None for a source with no CRS.
        estimates: Given test labels, each class's area corrected for the model's errors.
    """

    files: dict[str, Any]
    classes: tuple[str, ...]
    tile: int
    stride: int
    areas: list[AreaRow]
    estimates: list[Estimate]

    def to_dict(self) -> dict[str, object]:
        """Return the attributes, as `map --json` prints them."""
        return vars(self) | {
            "files": {kind: str(path) for kind, path in self.files.items()},
            "areas": [dict(zip(AREA_COLUMNS, row, strict=True)) for row in self.areas],
            "estimates": [one._asdict() for one in self.estimates],
        }

    def __repr__(self) -> str:
        written = ", ".join(map(str, self.files.values()))
        grid = f"Tiles of {self.tile} px every {self.stride} px"
        tables = [table(AREA_COLUMNS, self.areas)]
        if self.estimates:
            title = (
                "Square kilometres corrected for the model's errors, with 95% intervals.\n"
                "They hold only if the test labels are a random sample, as drawn polygons are not."
            )
            tables.append(f"{title}\n{table(Estimate._fields, self.estimates)}")
        return "\n\n".join([*tables, f"{grid}. Wrote {written}"])


def write_map(
    path: Path,
    source: DatasetReader,
    grid: Grid,
    bands: MapBands,
    rows: Iterable[CellRow],
) -> list[AreaRow]:
    """Write a cloud-optimised GeoTIFF, and return the areas.

    It is made in memory, because GDAL reports a full disk only to standard error.
    """
    legend, (down, across), place = bands.legend, grid, place_of(source)
    dtype, nodata, total = legend.dtype, legend.nodata, 0
    crs = source.crs if place else None
    transform = source.transform * rasterio.Affine.translation(across.first, down.first)
    transform *= rasterio.Affine.scale(across.stride, down.stride)
    widths = across.sides
    cells, pixels, metres = np.zeros((3, len(legend.values)))
    with rasterio.MemoryFile() as plain, rasterio.MemoryFile() as optimised:
        shape = across.cells, down.cells, len(bands.names)
        with plain.open(
            "GTiff",
            *shape,
            crs,
            transform,
            dtype,
            nodata,
            compress="deflate",
            blockysize=1,
            photometric="minisblack",
        ) as out:
            for index, row in enumerate(rows):
                mapped, lines = row.exits >= 0, down.cell(index)
                values = np.where(mapped, bands.values(row), nodata).astype(dtype)
                out.write(values[:, None], window=Window(0, index, across.cells, 1))
                sizes = widths * (lines.stop - lines.start)
                size = place and place.pixel_size(
                    (lines.start + lines.stop - 1) / 2, source.width / 2
                )
                total += sizes[mapped].sum()
                for places, _ in bands.layers(dict(enumerate(values, 1)).__getitem__):
                    covered = np.bincount(places, sizes, len(cells) + 1)[:-1]
                    cells += np.bincount(places, minlength=len(cells) + 1)[:-1]
                    pixels += covered
                    metres += np.where(covered, covered * (size[2] if size else np.nan), 0)
            out.descriptions = bands.names
            bands.tag(out)
            out.update_tags(**{MAP_TAG: down.tile, "STRIDE_PIXELS": down.stride})
        rasterio.shutil.copy(
            plain.name, optimised.name, driver="COG", compress="deflate", resampling="nearest"
        )
        path.write_bytes(optimised.read())
    with open_raster(path) as written:
        if crs and written.crs != crs:
            write_crs(path, crs.to_wkt(version="WKT2_2019"))
    return [
        (
            legend.values[value],
            legend.names[value],
            int(cells[value]),
            float(pixels[value] / total),
            None if np.isnan(metres[value]) else float(metres[value] / 1e6),
        )
        for value in np.argsort(-pixels, kind="stable").tolist()
        if cells[value]
    ]
