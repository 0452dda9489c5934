"""Files that go beside a map: its style for QGIS and its CRS."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from xml.etree import ElementTree

from sceneadapt.spec.inputs import PathLike
from sceneadapt.text import printable

_ENDS = {
    **{"page": ".html", "preview": ".preview.png", "style": ".qml", "areas": ".areas.csv"},
    **{"estimates": ".estimates.csv", "geojson": ".geojson", "gpkg": ".polygons.gpkg"},
}
_OUR_POLYGONS = re.compile(rb'"properties": ?\{ ?"value": \d+, "class"')


def map_files(scene_map: Path, **wanted: bool) -> dict[str, Path]:
    """Return the map's files by kind, leaving out any kind that is given as False."""
    beside = {kind: scene_map.with_suffix(end) for kind, end in _ENDS.items()}
    return {"map": scene_map} | {
        kind: one for kind, one in beside.items() if wanted.get(kind, True)
    }


def write_crs(scene_map: Path, wkt: str) -> None:
    """Write a CRS that GeoTIFF's own keys cannot hold into the sidecar where GDAL looks for one."""
    root = ElementTree.Element("PAMDataset")
    ElementTree.SubElement(root, "SRS").text = wkt
    ElementTree.ElementTree(root).write(f"{scene_map}.aux.xml", encoding="utf-8")


def stale_sidecars(scene_map: Path, inputs: Iterable[PathLike]) -> list[Path]:
    """Return the files that would describe an earlier map of this name as if it were the new one.

    GDAL and QGIS keep statistics, overviews and masks there. The user's own GeoJSON is not one.
    """
    found = [Path(f"{scene_map}{end}") for end in (".aux.xml", ".ovr", ".ovr.aux.xml", ".msk")]
    if scene_map.exists() and (polygons := scene_map.with_suffix(".geojson")).is_file():
        with polygons.open("rb") as file:
            found += [polygons] * bool(_OUR_POLYGONS.search(file.read(1000)))
    if scene_map.exists():
        found += [scene_map.with_suffix(_ENDS[kind]) for kind in ("gpkg", "estimates")]
    read = set(map(os.path.realpath, inputs))
    return [path for path in found if path.is_file() and os.path.realpath(path) not in read]


def write_style(path: Path, entries: Iterable[tuple[int, str, str]]) -> None:
    """Write the `.qml` that QGIS loads with a raster of the same name, from `MapBands.palette`.

    A GeoTIFF of several bands cannot hold a colour table of its own.
    """
    root = ElementTree.Element("qgis", version="3.28.0", styleCategories="Symbology")
    pipe = ElementTree.SubElement(root, "pipe")
    renderer = ElementTree.SubElement(
        pipe, "rasterrenderer", type="paletted", band="1", opacity="1", alphaBand="-1"
    )
    palette = ElementTree.SubElement(renderer, "colorPalette")
    for value, name, colour in entries:
        ElementTree.SubElement(
            palette,
            "paletteEntry",
            value=str(value),
            color=colour,
            label=printable(name),
            alpha="255",
        )
    ElementTree.ElementTree(root).write(path, encoding="utf-8")
