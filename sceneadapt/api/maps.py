"""Whole rasters: `map_scene`."""

import importlib
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from sceneadapt import progress as bars
from sceneadapt.data.rasters import open_raster
from sceneadapt.data.scenes import class_names
from sceneadapt.errors import OutputError, SettingError, listed, warn
from sceneadapt.evaluation.scoring import choose_scenes, set_others_apart
from sceneadapt.inference.classifier import Model, as_classifier
from sceneadapt.spec.arguments import checked
from sceneadapt.spec.inputs import PathLike, Rasters, Reading
from sceneadapt.storage.destinations import delivered
from sceneadapt.storage.outputs import require_free, scratch_beside, write_csv
from sceneadapt.storage.parts import job_parts
from sceneadapt.storage.remote import below, is_remote, without_query

if TYPE_CHECKING:
    from sceneadapt.geo.scene_map import SceneMap


@checked
def map_scene(
    model: Model,
    raster: Rasters,
    out: PathLike,
    *,
    tile: int | str | None = None,
    stride: int | str | None = None,
    aoi: PathLike | None = None,
    labels: PathLike | None = None,
    label_column: str | None = None,
    colours: PathLike | Mapping[str, str] | None = None,
    geojson: bool = False,
    gpkg: bool = False,
    overwrite: bool = False,
    max_accuracy_drop: float | None = None,
    early_exit: bool | None = None,
    max_unknown: float | None = None,
    bands: Sequence[int] | None = None,
    value_range: tuple[float, float] | None = None,
    nodata: float | str | None = None,
    any_scale: bool = False,
    cluster: str | None = None,
    device: str | None = None,
    progress: bool = True,
) -> "SceneMap":
    """Classify imagery of any size into a GeoTIFF, with a page, a preview and an area table.

    If the same call was stopped before, this one carries on and gives the same map.

    Args:
        model: A classifier, or its folder.
        raster: A raster, or files and folders of adjoining rasters or of a file a band; or URLs.
        out: The `.tif` to write, here or in an object store. The other files take its name.
        tile: A tile's side in pixels, or in metres as `"77m"`. None matches the training images.
        stride: A cell's side. None takes a `tile` that is given in pixels. Otherwise a small map
            gets cells down to a quarter of its tile.
        aoi: A vector file. Only cells whose centres lie in its polygons are mapped.
        labels: Test labels on the ground, from which to correct the areas for the model's errors.
        label_column: Their column of classes, unless only one could be meant.
        colours: Colours by class, or a CSV file of `class,colour`.
        geojson: Also write polygons, as GeoJSON.
        gpkg: Also write polygons, as a GeoPackage.
        overwrite: Replace an earlier map, or an unfinished one of another model or other options.

    `Classifier.stream` describes the other options.

    Example:
        >>> sceneadapt.map_scene("runs/first", "region.tif", "land.tif", tile="77m").areas
    """
    from sceneadapt.geo.areas import AREA_COLUMNS, Estimate, estimate_areas
    from sceneadapt.geo.grid import choose_grid, choose_tile
    from sceneadapt.geo.imagery import open_imagery
    from sceneadapt.geo.labels import list_windows
    from sceneadapt.geo.legend import UNKNOWN_NAME, make_legend
    from sceneadapt.geo.map_bands import bands_for
    from sceneadapt.geo.mapping import Mapper, classify
    from sceneadapt.geo.polygons import write_patches
    from sceneadapt.geo.scene_map import SceneMap, write_map
    from sceneadapt.geo.sidecars import map_files, stale_sidecars, write_style
    from sceneadapt.geo.vectors import file_of, read_region
    from sceneadapt.reports.map_page import write_map_page
    from sceneadapt.reports.map_preview import draw_map
    from sceneadapt.reports.map_view import view_map

    if Path(out).suffix.casefold() not in (".tif", ".tiff"):
        raise OutputError(f"--out is {out}, but a map is a GeoTIFF. End its name with .tif.")
    if label_column and not labels:
        raise SettingError("--label-column is for test labels. Give --labels as well.")
    reading, classifier = Reading.of(locals()), as_classifier(model, locals())
    spec, legend = classifier.spec, make_legend(classifier.classes, colours)
    layout = bands_for(spec, legend)
    if labels and not classifier.policy.task.exclusive:
        raise SettingError("--labels corrects areas only for one label a cell. Use `evaluate`.")
    others = [
        file_of(one) for one in (aoi, labels, colours) if one and not isinstance(one, Mapping)
    ]
    imagery = open_imagery(raster, besides=others)
    if geojson and not (imagery.place and imagery.place.is_on_earth):
        warn(f"{imagery.name} has no longitude and latitude, so its map gets no GeoJSON.")
        geojson = False
    if gpkg and not imagery.place:
        raise SettingError(f"{imagery.name} is not placed on the ground, so leave out --gpkg.")
    if geojson or gpkg:
        importlib.import_module("pyogrio")  # The small install lacks it: say so before the work.
    wanted = {"geojson": geojson, "gpkg": gpkg, "estimates": bool(labels)}
    read = [*others, *imagery.files, *(Path(one).with_suffix(".qml") for one in imagery.files)]

    written = [path.name for path in map_files(Path(out), **wanted).values()]
    with bars.showing(progress), delivered(out, overwrite, written, read) as target:
        for path in (files := map_files(target, **wanted)).values():
            require_free(path, overwrite, read)
        region = read_region(aoi, imagery) if aoi else None
        size = choose_tile(imagery.reader, spec.input, tile, any_scale)
        in_pixels = tile is not None and "m" not in str(tile).casefold()
        stride = tile if stride is None and in_pixels else stride
        grid = choose_grid(imagery.reader, size, stride, region.bounds if region else None)
        facts = {"tile": grid.down.tile, "stride": grid.down.stride}
        if stride is None and (cost := round(grid.down.tile / grid.down.stride) ** 2) > 1:
            bars.remark(f"Tiles overlap for a finer map. --stride {size[0]} runs 1/{cost} as many.")
        tests = []
        if labels:
            tests = list_windows(labels, imagery, label_column, tile, spec.input, any_scale)
            tests, *_ = choose_scenes(
                tests, "test", classifier.folder.split_record(), reading.nodata
            )
            if lacking := class_names(set_others_apart(tests, classifier)[1]):
                warn(
                    f"The model lacks {listed(lacking)}. Their area is estimated as {UNKNOWN_NAME}."
                )

        mapper = Mapper(imagery, grid, region, reading)
        job = classifier.identity({}) | mapper.identity()
        with job_parts(target, job, overwrite) as kept, scratch_beside(target) as draft:
            drafts = {kind: draft.with_name(path.name) for kind, path in files.items()}
            rows = classify(mapper, classifier, kept, cluster)
            areas = write_map(drafts["map"], imagery.reader.raster, grid, layout, rows)
            write_style(drafts["style"], layout.palette())
            write_csv(drafts["areas"], [AREA_COLUMNS, *areas])
            estimates = []
            if labels:
                with open_raster(drafts["map"]) as made:
                    estimates = estimate_areas(made.read(1), grid, legend, areas, tests)
                write_csv(drafts["estimates"], [Estimate._fields, *estimates])
            if polygons := [drafts[kind] for kind in ("geojson", "gpkg") if kind in drafts]:
                write_patches(polygons, drafts["map"], imagery, grid, layout)
            view = view_map(drafts["map"], mapper, layout)
            draw_map(drafts["preview"], view, legend, areas)
            names = {"imagery": Path(without_query(imagery.name)).name, "model": classifier.name}
            write_map_page(drafts["page"], view, legend, areas, estimates, {**facts, **names})
            for stale in stale_sidecars(target, read):
                stale.unlink()
            for crs in draft.parent.glob("*.aux.xml"):
                shutil.move(crs, target.with_name(crs.name))
            for kind in reversed(files):
                shutil.move(drafts[kind], files[kind].resolve())
    placed = {
        k: below(str(out), f"../{one.name}") if is_remote(out) else one for k, one in files.items()
    }
    return SceneMap(placed, spec.classes, areas=areas, estimates=estimates, **facts)
