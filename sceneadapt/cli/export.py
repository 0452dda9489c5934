"""`sceneadapt export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import sceneadapt
from sceneadapt.cli import options


def export(
    model: options.Model,
    out: Annotated[
        str, Option(metavar="DIR", help="A SavedModel goes into DIR/1, then DIR/2, and so on.")
    ],
    format: Annotated[
        str, Option(metavar="savedmodel|onnx|litert", help="What to write.")
    ] = "savedmodel",
    max_accuracy_drop: options.Budget = None,
    no_early_exit: options.NoEarlyExit = False,
    max_unknown: options.MaxUnknown = None,
    device: options.Device = "cpu",
    as_json: options.Json = False,
) -> None:
    """Export a model for TF Serving, ONNX or LiteRT, checked against predict."""
    path = sceneadapt.export(model, out, **options.options_for(sceneadapt.export, locals()))
    version = None if path == Path(out) else int(path.name)
    options.show(as_json, {"path": str(path), "version": version}, path)
