"""`sceneadapt data`."""

from typing import Annotated

from typer import Option

import sceneadapt
from sceneadapt.cli import options


def data(
    data: options.Sources,
    imagery: options.Imagery = None,
    label_column: options.LabelColumn = None,
    tile: options.Tile = None,
    multilabel: options.Multilabel = None,
    examples: Annotated[
        str | None, Option(metavar="FILE.png", help="Draw a few scenes of each class.")
    ] = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Show a data set's classes, sizes, bands, unreadable files and duplicates."""
    found = sceneadapt.describe_data(
        data, **options.options_for(sceneadapt.describe_data, locals())
    )
    options.show(as_json, found.to_dict(), found)
