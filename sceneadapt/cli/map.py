"""`sceneadapt map`."""

from typing import Annotated

from typer import Argument, Option

import sceneadapt
from sceneadapt.cli import options


def map(
    model: options.Model,
    raster: Annotated[
        str, Argument(metavar="RASTER", help="A GeoTIFF or other raster of any size.")
    ],
    out: Annotated[str, Option(metavar="FILE.tif", help="The map. Its other files go beside it.")],
    tile: Annotated[
        str | None,
        Option(
            metavar="PIXELS|METRESm", help="Such as 256 or 77m.  [default: as the training images]"
        ),
    ] = None,
    stride: Annotated[
        str | None, Option(metavar="PIXELS|METRESm", help="A cell's side.  [default: the tile's]")
    ] = None,
    geojson: Annotated[bool, Option("--geojson", help="Also write polygons.")] = False,
    max_accuracy_drop: options.Budget = None,
    no_early_exit: options.NoEarlyExit = False,
    max_unknown: options.MaxUnknown = None,
    bands: options.Bands = None,
    value_range: options.ValueRange = None,
    nodata: options.Nodata = None,
    any_scale: options.AnyScale = False,
    device: options.Device = "cpu",
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Classify a whole raster into a GeoTIFF of class, confidence and exit."""
    made = sceneadapt.map_scene(
        model, raster, out, **options.options_for(sceneadapt.map_scene, locals())
    )
    options.show(as_json, made.to_dict(), made)
