"""`sceneadapt demo`."""

from typing import Annotated

from typer import Option

import sceneadapt
from sceneadapt.cli import options


def demo(
    out: Annotated[str | None, Option(metavar="DIR", help="[default: sceneadapt-demo]")] = None,
    as_json: options.Json = False,
) -> None:
    """Train, evaluate, predict and export on synthetic scenes, offline."""
    made = sceneadapt.demo(out)
    facts = {"synthetic": True, "folder": str(made.folder), "export": str(made.export)}
    text = (
        "These scenes are synthetic, so the scores say nothing about real imagery.\n\n"
        f"{made.evaluation.headline()}\n\n{made.predictions}\n\n"
        f"SavedModel for TF Serving: {made.export}\n\n"
        "Now try your own scenes, with a folder for each class:\n"
        "  sceneadapt train path/to/scenes --out runs/first"
    )
    options.show(as_json, facts | made.evaluation.to_dict(), text)
