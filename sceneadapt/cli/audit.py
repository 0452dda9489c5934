"""`sceneadapt audit`."""

from typing import Annotated

from typer import Option

import sceneadapt
from sceneadapt.cli import options


def audit(
    data: options.Sources,
    out: Annotated[str, Option(metavar="DIR", help="A new folder for a table and a page.")],
    imagery: options.Imagery = None,
    label_column: options.LabelColumn = None,
    tile: options.Tile = None,
    multilabel: options.Multilabel = None,
    bands: options.Bands = None,
    nodata: options.Nodata = None,
    weights: options.Weights = None,
    device: options.Device = "cpu",
    as_json: options.Json = False,
) -> None:
    """Find likely wrong labels, copies and outliers. It needs no trained model."""
    found = sceneadapt.audit(data, out, **options.options_for(sceneadapt.audit, locals()))
    options.show(as_json, found.to_dict(), found)
