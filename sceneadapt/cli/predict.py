"""`sceneadapt predict`."""

import itertools
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import sceneadapt
from sceneadapt.cli import options
from sceneadapt.errors import require_no_problems
from sceneadapt.storage.outputs import require_free, write_csv, write_rows

_FEW = 32  # Images, none of which may need the later exits.


def predict(
    model: Annotated[
        str, Argument(metavar="MODEL", help="A run, a model folder, or a TF Serving address.")
    ],
    files: options.Files,
    out: Annotated[
        Path | None, Option(metavar="FILE.csv", help="[default: standard output]")
    ] = None,
    top: Annotated[int, Option(metavar="K", help="Add columns up to the Kth likeliest class.")] = 1,
    max_accuracy_drop: options.Budget = None,
    no_early_exit: options.NoEarlyExit = False,
    max_unknown: options.MaxUnknown = None,
    bands: options.Bands = None,
    value_range: options.ValueRange = None,
    nodata: options.Nodata = None,
    any_scale: options.AnyScale = False,
    device: options.Device = "cpu",
    timeout: Annotated[
        float, Option(metavar="SECONDS", help="How long to wait for a server.")
    ] = 60,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Label images, as CSV rows of path,label,confidence,exit,status,nearest,novelty.

    The label is empty unless the status is ok. An image that cannot be used gets no row: it is
    named at the end, and the exit status is 2.
    """
    from sceneadapt.data.inputs import list_images
    from sceneadapt.inference.classifier import as_classifier

    scenes = list(list_images(files))
    if out:
        stored = (path for pattern in ("*", "model/*") for path in Path(model).glob(pattern))
        read = (file for scene in scenes for file in scene.files)
        require_free(
            out, overwrite, itertools.chain(read, (p for p in stored if p.suffix != ".csv"))
        )
    predictor = (
        sceneadapt.connect(model, timeout=timeout)
        if "://" in model or ("/v1/models/" in model and not Path(model).exists())
        else as_classifier(model, {"device": device}, lazily=len(scenes) < _FEW)
    )
    # Rows that go to the terminal are their own progress bar.
    progress = sys.stderr.isatty() and (bool(out) or not sys.stdout.isatty())
    parts = predictor.stream(scenes, **options.options_for(predictor.stream, locals()))
    columns: list[str] = []
    failures: list[str] = []

    def answered() -> Iterator[tuple[object, ...]]:
        for part in parts:
            failures.extend(part.failures.values())
            columns[:] = part.columns(top)
            yield from (
                row for index, row in enumerate(part.rows(top)) if index not in part.failures
            )

    rows = list(answered()) if as_json else answered()
    # The header waits for a first answer, so a run with none leaves an earlier file alone.
    if first := list(itertools.islice(rest := iter(rows), 1)):
        if out:
            write_csv(out, itertools.chain([columns], first, rest))
        elif not as_json:
            write_rows(sys.stdout, itertools.chain([columns], first, rest))
    if as_json:
        predictions = [dict(zip(columns, row, strict=True)) for row in rows]
        options.show(True, {"predictions": predictions, "failures": failures}, "")
    require_no_problems(failures)
