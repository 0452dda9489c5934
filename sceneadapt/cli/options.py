"""Arguments and options that several verbs share."""

import json
from collections.abc import Callable, Mapping
from typing import Annotated, Any

from typer import Argument, Option

from sceneadapt.errors import SettingError
from sceneadapt.frameworks import hide_gpus


def _claim(device: str) -> str:
    """A command runs on one device, so one on the CPU need not hold any GPU's memory."""
    if device == "cpu":
        hide_gpus()
    return device


Data = Annotated[
    str, Argument(metavar="DATA", help="A folder of class folders, or a CSV file of path,label.")
]
Sources = Annotated[
    list[str],
    Argument(
        metavar="DATA...",
        help="Class folders, a CSV file of path,label, or shapes on --imagery. Further tables add "
        "scenes and correct labels.",
    ),
]
Model = Annotated[str, Argument(metavar="MODEL", help="A run folder, or the model folder in it.")]
Files = Annotated[
    list[str], Argument(metavar="FILE_OR_FOLDER...", help="Images, or folders of them.")
]
Imagery = Annotated[
    list[str] | None,
    Option(metavar="RASTER", help="The raster under DATA's shapes, or a folder. May be repeated."),
]
LabelColumn = Annotated[
    str | None, Option(metavar="NAME", help="The shapes' classes.  [default: the only likely one]")
]
Multilabel = Annotated[
    bool | None,
    Option(
        "--multilabel/--no-multilabel",
        help="Whether an image may have several labels, or none.  [default: from the data]",
        show_default=False,
    ),
]
Split = Annotated[str, Option(metavar="NAME", help="train, validation, test or all.")]
Tile = Annotated[
    str | None,
    Option(
        metavar="PIXELS|METRESm",
        help="A scene's side, such as 256 or 77m.  [default: the model's, or from the shapes]",
    ),
]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an earlier result.")]
Device = Annotated[str, Option(metavar="cpu|gpu", help="Where the model runs.", callback=_claim)]
Cluster = Annotated[
    str | None, Option(metavar="ADDRESS|local", help="A Dask scheduler to run on, or start one.")
]
Budget = Annotated[
    float | None,
    Option(
        "--max-accuracy-drop",
        metavar="POINTS",
        help="The accuracy that early exits may be expected to cost.  [default: 0.5]",
    ),
]
MaxUnknown = Annotated[
    float | None,
    Option(
        metavar="PERCENT",
        help="The familiar images that may be called unknown; 0 labels all.  [default: 2]",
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


def options_for(function: Callable[..., Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of a verb's `locals()` that an API function takes as options of the same name.

    Lists of numbers are parsed, and a flag such as `--no-early-exit` becomes `early_exit=False`.
    """
    from sceneadapt.spec.arguments import passed_on

    parsed: dict[str, Any] = {
        name[3:]: False for name, on in given.items() if name.startswith("no_") and on
    }
    for name, kind in (("bands", int), ("value_range", float)):
        try:
            if (text := given.get(name)) is not None:
                parsed |= {name: tuple(map(kind, text.replace(",", " ").split()))}
        except ValueError:
            option = "--" + name.replace("_", "-")
            raise SettingError(f"{option} is {text!r}. Give numbers with commas between.") from None
    return passed_on({**given, **parsed}, function)


def show(as_json: bool, facts: Mapping[str, Any], text: object) -> None:
    """Print a result as JSON or as text."""
    print(json.dumps(facts) if as_json else text)
