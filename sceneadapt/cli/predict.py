"""`sceneadapt predict`."""

import itertools
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import sceneadapt
from sceneadapt.cli import options
from sceneadapt.errors import require_no_problems
from sceneadapt.storage.outputs import write_rows

if TYPE_CHECKING:
    from sceneadapt.inference.jobs import Line

_FEW = 32  # Images, none of which may need the later exits.


def predict(
    model: Annotated[
        str, Argument(metavar="MODEL", help="A run, a model folder, or a TF Serving address.")
    ],
    files: Annotated[
        list[str],
        Argument(metavar="INPUT...", help="Images, folders, patterns, tables of paths, or URLs."),
    ],
    out: Annotated[
        str | None,
        Option(metavar="FILE.csv|.parquet", help="A job that resumes.  [default: standard output]"),
    ] = None,
    top: Annotated[int, Option(metavar="K", help="Add columns up to the Kth likeliest class.")] = 1,
    max_accuracy_drop: options.Budget = None,
    no_early_exit: options.NoEarlyExit = False,
    max_unknown: options.MaxUnknown = None,
    bands: options.Bands = None,
    value_range: options.ValueRange = None,
    nodata: options.Nodata = None,
    any_scale: options.AnyScale = False,
    cluster: options.Cluster = None,
    device: options.Device = "cpu",
    timeout: Annotated[
        float, Option(metavar="SECONDS", help="How long one request to a server may take.")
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
    from sceneadapt.inference.jobs import lines_of
    from sceneadapt.inference.predictor import MOST_LISTED
    from sceneadapt.spec.predictions import Predictions

    served = "/v1/models/" in model and not Path(model).exists()
    scenes = [] if out else list_images(files, MOST_LISTED)
    few = not out and isinstance(scenes, list) and len(scenes) < _FEW
    predictor = (
        sceneadapt.connect(model, timeout=timeout)
        if served
        else as_classifier(model, {"device": device}, lazily=few)
    )
    columns = list(Predictions.column_types(top, len(predictor.classes)))
    # Rows that go to the terminal are their own progress bar.
    progress = sys.stderr.isatty() and (bool(out) or not sys.stdout.isatty())
    predictions: list[dict[str, object]] = []
    failures: list[str] = []

    def rows_among(lines: "Iterable[Line]") -> Iterator[Sequence[object]]:
        for line in lines:
            if isinstance(line, str):
                failures.append(line)
            else:
                yield line

    def watch(lines: "Iterable[Line]") -> None:
        if as_json:
            predictions.extend(dict(zip(columns, row, strict=True)) for row in rows_among(lines))

    try:
        if out:
            settings = options.options_for(sceneadapt.write_predictions, locals())
            sceneadapt.write_predictions(predictor, files, out, **settings)
            return
        parts = predictor.stream(scenes, **options.options_for(predictor.stream, locals()))
        watch(lines := lines_of(parts, top))
        if first := list(itertools.islice(rows := rows_among(lines), 1)):
            write_rows(sys.stdout, itertools.chain([columns], first, rows))
        require_no_problems(failures)
    finally:
        if predictions or (as_json and failures):
            options.show(True, {"predictions": predictions, "failures": failures}, "")
