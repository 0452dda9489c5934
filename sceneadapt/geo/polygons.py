"""Writing polygons: a map's patches, and the tiles of a run's split."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from rasterio import features

from sceneadapt.data.rasters import open_raster
from sceneadapt.data.scenes import Scene
from sceneadapt.data.windows import Imagery
from sceneadapt.geo.grid import Grid
from sceneadapt.geo.map_bands import Layer, MapBands


def write_polygons(
    path: Path, polygons: Sequence[Any], imagery: Imagery, columns: Mapping[str, Sequence[Any]]
) -> None:
    """Write polygons in the imagery's pixels as a GeoPackage, or as GeoJSON in degrees."""
    import pyogrio  # The small install leaves it out.

    raster, geojson = imagery.reader.raster, path.suffix == ".geojson"
    matrix = np.reshape(raster.transform, (3, 3))[:2]
    placed = shapely.transform(
        np.array(polygons, object), lambda xy: xy @ matrix[:, :2].T + matrix[:, 2]
    )
    fields = [np.array(one) for one in columns.values()]
    pyogrio.raw.write(
        written := io.BytesIO(),  # GDAL would report a full disk only to standard error.
        shapely.to_wkb(placed),
        [one.astype(object) if one.dtype.kind == "U" else one for one in fields],
        list(columns),
        layer=path.name.partition(".")[0] or "map",
        driver="GeoJSON" if geojson else "GPKG",
        geometry_type="Polygon",
        crs=raster.crs.to_wkt(),
        layer_options={"RFC7946": "YES"} if geojson else None,
        dataset_options=None if geojson else {"VERSION": "1.3"},  # Older QGIS warns of 1.4.
    )
    path.write_bytes(written.getvalue())


def write_tiles(path: Path, scenes: Sequence[Scene], columns: Mapping[str, Sequence[Any]]) -> None:
    """Write the outlines of scenes that are windows into one raster."""
    windows = [scene.window for scene in scenes if scene.window]
    boxes = [shapely.box(w.column, w.row, w.column + w.width, w.row + w.height) for w in windows]
    write_polygons(path, boxes, windows[0].imagery, columns)


def write_patches(
    paths: Sequence[Path], scene_map: Path, imagery: Imagery, grid: Grid, bands: MapBands
) -> None:
    """Write each patch of one class on a map, with its area and its mean confidence."""
    (down, across), legend = grid, bands.legend
    with open_raster(scene_map) as raster:
        layers = bands.layers(raster.read)
        found = [
            one for layer in layers for one in _patches(layer, len(legend.names), imagery, grid)
        ]
    outlines, places, metres, confidences = ([one[i] for one in found] for i in range(4))
    columns = {
        "value": [legend.values[place] for place in places],
        "class": [legend.names[place] for place in places],
        "square_metres": metres,
        "confidence": confidences,
    }
    scale, start = (across.stride, down.stride), (across.first, down.first)
    edge = across.length, down.length
    in_pixels = shapely.transform(outlines, lambda xy: np.minimum(xy * scale + start, edge))
    for path in paths:
        write_polygons(path, in_pixels.tolist(), imagery, columns)


def _patches(layer: Layer, entries: int, imagery: Imagery, grid: Grid) -> list[tuple[Any, ...]]:
    """Return each patch's outline in cells, its place in the legend, its area and confidence."""
    (down, across), (classes, confidences) = grid, layer
    patches = list(features.shapes(classes.astype("uint16"), classes < entries))
    outlines = [shapely.geometry.shape(shape) for shape, _ in patches]
    sums, numbers = np.zeros((3, len(patches) + 1)), np.zeros(classes.shape, "int32")
    if patches:
        features.rasterize(zip(outlines, range(1, len(patches) + 1), strict=True), out=numbers)
    for row, side in enumerate(down.sides):
        cell = down.cell(row)
        size = imagery.place and imagery.place.pixel_size(cell.start + side / 2, across.length / 2)
        metres = across.sides * side * (size[2] if size else np.nan)
        for total, values in zip(sums, (1, confidences[row] / 100, metres), strict=True):
            np.add.at(total, numbers[row], values)
    means = sums[2, 1:].round(1).tolist(), (sums[1, 1:] / sums[0, 1:]).round(3).tolist()
    return list(zip(outlines, [int(place) for _, place in patches], *means, strict=True))
