"""Whole rasters: `map_scene`."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from sceneadapt import progress as bars
from sceneadapt.data.rasters import RasterReader, open_raster, place_of
from sceneadapt.errors import DataError, OutputError, warn
from sceneadapt.inference.classifier import Model, as_classifier
from sceneadapt.spec.arguments import checked
from sceneadapt.spec.inputs import PathLike, Reading
from sceneadapt.storage.outputs import require_free, scratch_beside, write_csv

if TYPE_CHECKING:
    from sceneadapt.geo.scene_map import SceneMap

_BESIDE = {"style": ".qml", "preview": ".preview.png", "areas": ".areas.csv", "geojson": ".geojson"}


@checked
def map_scene(
    model: Model,
    raster: PathLike,
    out: PathLike,
    *,
    tile: int | str | None = None,
    stride: int | str | None = None,
    geojson: bool = False,
    overwrite: bool = False,
    max_accuracy_drop: float | None = None,
    early_exit: bool | None = None,
    max_unknown: float | None = None,
    bands: Sequence[int] | None = None,
    value_range: tuple[float, float] | None = None,
    nodata: float | str | None = None,
    any_scale: bool = False,
    device: str | None = None,
    progress: bool = True,
) -> "SceneMap":
    """Classify a raster of any size, tile by tile, into a GeoTIFF with a preview and an area table.

    Args:
        model: A classifier, or its folder.
        raster: A file that rasterio reads.
        out: The `.tif` to write. The other files take its name.
        tile: A tile's side in pixels, or in metres as `"77m"`. None matches the training images.
        stride: A cell's side. Less than `tile` averages overlapping tiles.
        geojson: Also write polygons.
        overwrite: Replace an earlier map.

    `Classifier.stream` describes the other options.

    Example:
        >>> sceneadapt.map_scene("runs/first", "region.tif", "land.tif", tile="77m").areas
    """
    from sceneadapt.geo.grid import choose_grid
    from sceneadapt.geo.legend import make_legend
    from sceneadapt.geo.mapping import classify
    from sceneadapt.geo.scene_map import AREA_COLUMNS, SceneMap, write_map
    from sceneadapt.geo.sidecars import stale_sidecars, write_geojson, write_style
    from sceneadapt.reports.map_preview import draw_map

    if not Path(raster).is_file():
        raise DataError(f"{raster} is not a file. Give a raster, such as a GeoTIFF.")
    if (out := Path(out)).suffix.casefold() not in (".tif", ".tiff"):
        raise OutputError(f"--out is {out}, but a map is a GeoTIFF. End its name with .tif.")
    reading = Reading.of(locals())
    classifier = as_classifier(model, locals())
    spec, legend = classifier.spec, make_legend(classifier.classes)
    with bars.showing(progress), open_raster(raster) as opened:
        source = RasterReader(opened, str(raster))
        if not place_of(opened) and (opened.gcps[0] or opened.rpcs):
            raise DataError(
                f"{raster} is placed by control points or RPCs. Run gdalwarp on it first."
            )
        if geojson and not ((place := place_of(opened)) and place.is_on_earth):
            warn(f"{raster} has no longitude and latitude, so its map gets no GeoJSON.")
            geojson = False
        files = {"map": out} | {
            kind: out.with_suffix(end)
            for kind, end in _BESIDE.items()
            if geojson or kind != "geojson"
        }
        for path in files.values():
            require_free(path, overwrite, [*opened.files, Path(raster).with_suffix(".qml")])
        grid = choose_grid(source, spec.input, tile, stride, any_scale)
        with scratch_beside(out) as draft:
            drafts = {kind: draft.with_name(path.name) for kind, path in files.items()}
            areas = write_map(
                drafts["map"],
                opened,
                grid,
                spec,
                legend,
                classify(source, grid, classifier, reading),
            )
            write_style(drafts["style"], legend)
            draw_map(drafts["preview"], drafts["map"], legend, areas)
            write_csv(drafts["areas"], [AREA_COLUMNS, *areas])
            if geojson:
                write_geojson(drafts["geojson"], drafts["map"], legend)
            for stale in stale_sidecars(out):
                stale.unlink()
            for crs in draft.parent.glob("*.aux.xml"):
                shutil.move(crs, out.with_name(crs.name))
            for kind in reversed(files):
                shutil.move(drafts[kind], files[kind].resolve())
    return SceneMap(files, spec.classes, grid.down.tile, grid.down.stride, areas)
