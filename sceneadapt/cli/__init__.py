"""The `sceneadapt` command. Verbs parse, call the API and print; they hold no logic."""

import os
import signal
import sys
import warnings
from typing import Annotated, Any

import typer

import sceneadapt
from sceneadapt.cli import (
    audit,
    compare,
    complexity,
    data,
    demo,
    evaluate,
    explain,
    export,
    map,
    models,
    predict,
    suggest,
    train,
)
from sceneadapt.errors import SceneAdaptError, SceneAdaptWarning
from sceneadapt.text import printable

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _verb in (
    demo.demo,
    data.data,
    audit.audit,
    models.models,
    train.train,
    evaluate.evaluate,
    compare.compare,
    predict.predict,
    suggest.suggest,
    explain.explain,
    map.map,
    export.export,
):
    app.command()(_verb)
_complexity = typer.Typer(no_args_is_help=True, help="Measure how complex scenes are.")
_complexity.command()(complexity.score)
_complexity.command()(complexity.study)
app.add_typer(_complexity, name="complexity")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"sceneadapt {sceneadapt.__version__}")
        raise typer.Exit


@app.callback(context_settings={"help_option_names": ["-h", "--help"]})
def _top(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Recognise scenes in aerial and satellite images, looking only as closely as each needs."""


def _show_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
    kind = "Warning" if issubclass(category, SceneAdaptWarning) else category.__name__
    print(f"{kind}: {printable(str(message))}", file=sys.stderr, flush=True)


def main() -> None:
    """Run the command. A user's mistake prints one message and exits with status 2."""
    # The same bytes whatever the locale: a CSV on standard output is UTF-8, as it is in a file.
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    # A scheduler's SIGTERM tidies up as Ctrl-C does. A worker that waits for the others would
    # never get to a handler, and its run resumes without one.
    if not os.environ.get("TF_CONFIG"):
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    warnings.showwarning = _show_warning
    warnings.filterwarnings("once", category=SceneAdaptWarning)
    try:
        app(prog_name="sceneadapt")
    except (SceneAdaptError, OSError) as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
