"""`sceneadapt suggest`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import sceneadapt
from sceneadapt.cli import options


def suggest(
    model: options.Model,
    files: Annotated[
        list[str], Argument(metavar="INPUT...", help="Unlabelled images, folders, or a raster.")
    ],
    out: Annotated[str, Option(metavar="DIR", help="A new folder for a table and a page.")],
    count: Annotated[int, Option(metavar="N", help="How many images to choose.")] = 50,
    like: Annotated[
        str | None, Option(metavar="IMAGE", help="Choose those most like this one instead.")
    ] = None,
    tile: options.Tile = None,
    max_unknown: options.MaxUnknown = None,
    bands: options.Bands = None,
    value_range: options.ValueRange = None,
    nodata: options.Nodata = None,
    any_scale: options.AnyScale = False,
    device: options.Device = "cpu",
    as_json: options.Json = False,
) -> None:
    """Choose the images to label next, and write a page on which to label them."""
    from sceneadapt.api.labelling import PAGE

    found = sceneadapt.suggest(
        model, files, out, **options.options_for(sceneadapt.suggest, locals())
    )
    page = Path(out, PAGE)
    facts = {"page": str(page), "suggested": [one._asdict() for one in found]}
    options.show(as_json, facts, f"Label these {len(found):,} images in {page}")
