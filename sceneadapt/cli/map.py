"""`sceneadapt map`."""

from typing import Annotated

from typer import Argument, Option

import sceneadapt
from sceneadapt.cli import options


def map(
    model: options.Model,
    raster: Annotated[
        list[str],
        Argument(
            metavar="RASTER...", help="A raster, adjoining ones or a file a band; or a folder."
        ),
    ],
    out: Annotated[str, Option(metavar="FILE.tif", help="The map. Its other files go beside it.")],
    tile: options.Tile = None,
    stride: Annotated[
        str | None,
        Option(metavar="PIXELS|METRESm", help="A cell's side.  [default: 1 to 1/4 of a tile]"),
    ] = None,
    aoi: Annotated[
        str | None, Option(metavar="FILE", help="Map only what these polygons cover.")
    ] = None,
    labels: Annotated[
        str | None, Option(metavar="FILE", help="Test labels, to correct the areas for errors.")
    ] = None,
    label_column: options.LabelColumn = None,
    colours: Annotated[
        str | None,
        Option("--colours", "--colors", metavar="FILE", help="A CSV file of class,colour."),
    ] = None,
    geojson: Annotated[bool, Option("--geojson", help="Also write polygons as GeoJSON.")] = False,
    gpkg: Annotated[bool, Option("--gpkg", help="Also write polygons as a GeoPackage.")] = False,
    max_accuracy_drop: options.Budget = None,
    no_early_exit: options.NoEarlyExit = False,
    max_unknown: options.MaxUnknown = None,
    bands: options.Bands = None,
    value_range: options.ValueRange = None,
    nodata: options.Nodata = None,
    any_scale: options.AnyScale = False,
    cluster: options.Cluster = None,
    device: options.Device = "cpu",
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Classify imagery into a GeoTIFF, with a page that shows the map and its areas.

    If it is stopped, the same command carries on.
    """
    made = sceneadapt.map_scene(
        model, raster, out, **options.options_for(sceneadapt.map_scene, locals())
    )
    options.show(as_json, made.to_dict(), made)
