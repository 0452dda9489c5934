"""`sceneadapt evaluate`."""

from typing import Annotated

from typer import Option

import sceneadapt
from sceneadapt.cli import options


def evaluate(
    model: options.Model,
    data: options.Sources,
    imagery: options.Imagery = None,
    label_column: options.LabelColumn = None,
    tile: options.Tile = None,
    split: options.Split = "test",
    report: Annotated[
        str | None, Option(metavar="FILE.html", help="Write a report that needs no network.")
    ] = None,
    explain_mistakes: Annotated[
        bool, Option("--explain-mistakes", help="Put attention maps in the report.")
    ] = False,
    overwrite: options.Overwrite = False,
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
    """Score a model on labelled scenes that it has not learned from."""
    evaluation = sceneadapt.evaluate(
        model, data, **options.options_for(sceneadapt.evaluate, locals())
    )
    options.show(as_json, evaluation.to_dict(), evaluation)
