"""Arguments and options that several verbs share."""

import json
from collections.abc import Callable, Mapping
from typing import Annotated, Any

from typer import Argument, Option

from sceneadapt.errors import SettingError

Data = Annotated[
    str, Argument(metavar="DATA", help="A folder of class folders, or a CSV file of path,label.")
]
Model = Annotated[str, Argument(metavar="MODEL", help="A run folder, or the model folder in it.")]
Files = Annotated[
    list[str], Argument(metavar="FILE_OR_FOLDER...", help="Images, or folders of them.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an earlier result.")]
Device = Annotated[str, Option(metavar="cpu|gpu", help="Where the model runs.")]
Budget = Annotated[
    float | None,
    Option(
        "--max-accuracy-drop",
        metavar="POINTS",
        help="The accuracy that early exits may be expected to cost.  [default: 0.5]",
    ),
]
NoEarlyExit = Annotated[bool, Option("--no-early-exit", help="Give every image the fullest look.")]
Weights = Annotated[
    str | None, Option(metavar="FILE", help="A local copy of the pretrained weights.")
]
Bands = Annotated[str | None, Option(metavar="4,3,2", help="The bands to use, counted from 1.")]
ValueRange = Annotated[
    str | None,
    Option(metavar="LOW,HIGH", help="The values that match the ends of the model's own range."),
]
Nodata = Annotated[
    str | None,
    Option(metavar="VALUE|none", help="The value of missing pixels.  [default: a flat margin's]"),
]
AnyScale = Annotated[
    bool, Option("--any-scale", help="Accept a ground scale that is far from the model's.")
]


def numbers(option: str, text: str | None, kind: Callable[[str], Any]) -> Any:
    """Return the numbers of a comma-separated option, or None if it was not given."""
    try:
        return None if text is None else tuple(map(kind, text.replace(",", " ").split()))
    except ValueError:
        raise SettingError(f"{option} is {text!r}. Give numbers with commas between.") from None


def reading(
    bands: str | None, value_range: str | None, nodata: str | None, any_scale: bool
) -> dict[str, Any]:
    """Return the options for reading images as the API takes them."""
    return {
        "bands": numbers("--bands", bands, int),
        "value_range": numbers("--value-range", value_range, float),
        "nodata": nodata,
        "any_scale": any_scale,
    }


def show(as_json: bool, facts: Mapping[str, Any], text: object) -> None:
    """Print a result as JSON or as text."""
    print(json.dumps(facts) if as_json else text)
