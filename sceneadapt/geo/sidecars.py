"""Files that go beside a map: its style for QGIS, its CRS and its polygons."""

import json
from pathlib import Path
from xml.etree import ElementTree

import rasterio
from rasterio import features, warp

from sceneadapt.data.rasters import open_raster
from sceneadapt.geo.legend import Legend
from sceneadapt.text import printable

_GEOJSON_START = '{"type": "FeatureCollection", "features": [\n'


def write_crs(scene_map: Path, wkt: str) -> None:
    """Write a CRS that GeoTIFF's own keys cannot hold into the sidecar where GDAL looks for one."""
    root = ElementTree.Element("PAMDataset")
    ElementTree.SubElement(root, "SRS").text = wkt
    ElementTree.ElementTree(root).write(f"{scene_map}.aux.xml", encoding="utf-8")


def stale_sidecars(scene_map: Path) -> list[Path]:
    """Return the files that would describe an earlier map of this name as if it were the new one.

    GDAL and QGIS keep statistics, overviews and masks there. The user's own GeoJSON is not one.
    """
    found = [Path(f"{scene_map}{end}") for end in (".aux.xml", ".ovr", ".ovr.aux.xml", ".msk")]
    if scene_map.exists() and (polygons := scene_map.with_suffix(".geojson")).is_file():
        with polygons.open("rb") as file:
            start = file.read(100).decode(errors="replace").replace("\r", "")
        if start.startswith(_GEOJSON_START + '{"type": "Feature", "properties": {"value"'):
            found.append(polygons)
    return [path for path in found if path.is_file()]


def write_style(path: Path, legend: Legend) -> None:
    """Write the `.qml` that QGIS loads with a raster of the same name.

    A GeoTIFF of three bands cannot hold a colour table of its own.
    """
    root = ElementTree.Element("qgis", version="3.28.0", styleCategories="Symbology")
    pipe = ElementTree.SubElement(root, "pipe")
    renderer = ElementTree.SubElement(
        pipe, "rasterrenderer", type="paletted", band="1", opacity="1", alphaBand="-1"
    )
    palette = ElementTree.SubElement(renderer, "colorPalette")
    for value, name, colour in zip(legend.values, legend.names, legend.colours, strict=True):
        ElementTree.SubElement(
            palette,
            "paletteEntry",
            value=str(value),
            color=colour,
            label=printable(name),
            alpha="255",
        )
    ElementTree.ElementTree(root).write(path, encoding="utf-8")


def write_geojson(path: Path, scene_map: Path, legend: Legend) -> None:
    """Write each patch of one class as a polygon in longitude and latitude, as RFC 7946 asks."""
    with open_raster(scene_map) as raster, path.open("w", encoding="utf-8") as file:
        file.write(_GEOJSON_START)
        patches = (
            one for one in features.shapes(rasterio.band(raster, 1)) if one[1] != raster.nodata
        )
        for number, (shape, value) in enumerate(patches):
            feature = {
                "type": "Feature",
                "properties": {"value": int(value), "class": legend.names[legend.places(value)]},
                "geometry": warp.transform_geom(raster.crs, "EPSG:4326", shape, precision=8),
            }
            file.write(",\n" * bool(number) + json.dumps(feature, ensure_ascii=False))
        file.write("\n]}\n")
