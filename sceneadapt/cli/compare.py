"""`sceneadapt compare`."""

import sceneadapt
from sceneadapt.cli import options


def compare(
    first: options.Model,
    second: options.Model,
    data: options.Sources,
    split: options.Split = "test",
    imagery: options.Imagery = None,
    label_column: options.LabelColumn = None,
    tile: options.Tile = None,
    max_accuracy_drop: options.Budget = None,
    no_early_exit: options.NoEarlyExit = False,
    max_unknown: options.MaxUnknown = None,
    bands: options.Bands = None,
    value_range: options.ValueRange = None,
    nodata: options.Nodata = None,
    any_scale: options.AnyScale = False,
    device: options.Device = "cpu",
    as_json: options.Json = False,
) -> None:
    """Compare two models on the images that neither has learned from."""
    found = sceneadapt.compare(
        first, second, data, **options.options_for(sceneadapt.compare, locals())
    )
    options.show(as_json, found.to_dict(), found)
