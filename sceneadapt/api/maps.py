"""Whole rasters: `map_scene`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from sceneadapt.api.answering import make_reading
from sceneadapt.api.classifier import Model, as_classifier
from sceneadapt.core import progress as bars
from sceneadapt.core.outputs import PathLike, require_free, scratch_beside, write_csv
from sceneadapt.data.rasters import open_raster
from sceneadapt.errors import DataError, OutputError

if TYPE_CHECKING:
    from sceneadapt.geo.scene_map import SceneMap

_BESIDE = {"style": ".qml", "preview": ".preview.png", "areas": ".areas.csv", "geojson": ".geojson"}
_CACHE_MEGABYTES = 256


def map_scene(
    model: Model,
    raster: PathLike,
    out: PathLike,
    *,
    tile: int | None = None,
    stride: int | None = None,
    geojson: bool = False,
    overwrite: bool = False,
    max_accuracy_drop: float | None = None,
    early_exit: bool | None = None,
    bands: Sequence[int] | None = None,
    value_range: tuple[float, float] | None = None,
    device: str | None = None,
    progress: bool = True,
) -> "SceneMap":
    """Classify a raster of any size, tile by tile, into a GeoTIFF with a preview and an area table.

    Args:
        model: A classifier, or its folder.
        raster: A file that rasterio reads.
        out: The `.tif` to write. The other files take its name.
        tile: A tile's side in the raster's pixels. None matches the training images.
        stride: A cell's side. Less than `tile` averages overlapping tiles.
        geojson: Also write polygons.
        overwrite: Replace an earlier map.

    `Classifier.stream` describes the other options.
    """
    from sceneadapt.geo.companions import write_geojson, write_style
    from sceneadapt.geo.mapping import choose_grid, classify
    from sceneadapt.geo.scene_map import AREA_COLUMNS, SceneMap, write_map
    from sceneadapt.reports.map_preview import draw_map

    files = _name_files(Path(raster), Path(out), geojson, overwrite)
    reading = make_reading(bands, value_range)
    predictor = as_classifier(model, device).at(max_accuracy_drop, early_exit).predictor()
    spec = predictor.spec
    with bars.showing(progress), open_raster(raster, cache_megabytes=_CACHE_MEGABYTES) as source:
        if not source.count:
            raise DataError(f"{raster} holds data sets, not bands. Save one as a GeoTIFF.")
        if not source.crs and (source.gcps[0] or source.rpcs):
            raise DataError(
                f"{raster} is placed by control points or RPCs. Run gdalwarp on it first."
            )
        if geojson and not source.crs:
            raise DataError(f"{raster} has no CRS, which GeoJSON needs. Leave out --geojson.")
        grid = choose_grid(source, spec.pixels, tile, stride)
        with scratch_beside(files["map"]) as draft:
            drafts = {kind: draft.with_name(path.name) for kind, path in files.items()}
            areas = write_map(
                drafts["map"], source, grid, spec, classify(source, grid, predictor, reading)
            )
            write_style(drafts["style"], spec.classes)
            draw_map(drafts["preview"], drafts["map"], len(spec.classes), areas)
            write_csv(drafts["areas"], [AREA_COLUMNS, *areas])
            if geojson:
                write_geojson(drafts["geojson"], drafts["map"], spec.classes)
            for kind in reversed(files):
                drafts[kind].replace(files[kind])
    return SceneMap(files, spec.classes, grid.tile, grid.stride, areas)


def _name_files(raster: Path, out: Path, geojson: bool, overwrite: bool) -> dict[str, Path]:
    if not raster.is_file():
        raise DataError(f"{raster} is not a file. Give a raster, such as a GeoTIFF.")
    if out.suffix.casefold() not in (".tif", ".tiff"):
        raise OutputError(f"--out is {out}, but a map is a GeoTIFF. End its name with .tif.")
    files = {"map": out} | {
        kind: out.with_suffix(end) for kind, end in _BESIDE.items() if geojson or kind != "geojson"
    }
    for path in files.values():
        require_free(path, overwrite, [raster])
    return files
