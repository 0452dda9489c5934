"""`sceneadapt complexity score` and `sceneadapt complexity study`."""

import shlex
from typing import Annotated

from typer import Option

import sceneadapt
from sceneadapt.cli import options


def score(
    data: options.Data,
    logs: Annotated[
        str | None, Option(metavar="DIR", help="Volunteers' logs.  [default: score automatically]")
    ] = None,
    out: Annotated[
        str | None, Option(metavar="DIR", help="Write tables, a chart and example images here.")
    ] = None,
    bands: options.Bands = None,
    weights: options.Weights = None,
    device: options.Device = "cpu",
    as_json: options.Json = False,
) -> None:
    """Score each class from 1 to 10, and give it a level: low, middle or high."""
    found = sceneadapt.score_complexity(
        data, **options.options_for(sceneadapt.score_complexity, locals())
    )
    options.show(as_json, found.to_dict(), found)


def study(
    data: options.Data,
    out: Annotated[str, Option(metavar="DIR", help="A new folder for the page.")],
    questions: Annotated[
        str | None, Option(metavar="FILE", help="A CSV file of visual-search questions.")
    ] = None,
    per_class: Annotated[int, Option(metavar="N", help="Images of each class.")] = 5,
    seed: Annotated[int, Option(metavar="N", help="Decides which images.")] = 0,
    as_json: options.Json = False,
) -> None:
    """Write a web page on which volunteers play a memory game and search images."""
    page = sceneadapt.make_study(data, out, questions=questions, per_class=per_class, seed=seed)
    logs = str(page.with_name("logs"))
    command = shlex.join(["sceneadapt", "complexity", "score", data, "--logs", logs])
    options.show(
        as_json,
        {"page": str(page), "logs": logs},
        f"Send {page} to volunteers, put their logs in {logs}, then run:\n  {command}",
    )
