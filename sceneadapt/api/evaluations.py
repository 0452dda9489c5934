"""Scoring a model: `evaluate`, and its report."""

import functools
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from sceneadapt.api.answering import make_reading
from sceneadapt.api.checks import checked
from sceneadapt.api.classifier import Classifier, Model, as_classifier
from sceneadapt.api.explanations import explain
from sceneadapt.core import progress as bars
from sceneadapt.core.outputs import PathLike, require_free
from sceneadapt.core.pixels import Reading
from sceneadapt.data.sources import list_scenes
from sceneadapt.errors import SettingError
from sceneadapt.evaluation.budgets import trade_off
from sceneadapt.evaluation.metrics import Evaluation
from sceneadapt.evaluation.scoring import choose_scenes, class_indices, score


@checked
def evaluate(
    model: Model,
    data: PathLike,
    *,
    split: str = "test",
    report: PathLike | None = None,
    explain_mistakes: bool = False,
    overwrite: bool = False,
    max_accuracy_drop: float | None = None,
    early_exit: bool | None = None,
    bands: Sequence[int] | None = None,
    value_range: tuple[float, float] | None = None,
    nodata: float | str | None = None,
    any_scale: bool = False,
    device: str | None = None,
    progress: bool = True,
) -> Evaluation:
    """Score a model on labelled scenes, whose classes are matched to its own by name.

    A `test` score never counts an image that the model learned from, so on the data that it was
    trained on this uses the run's own test split.

    Args:
        model: A classifier, or its folder.
        data: Labelled scenes.
        split: `train`, `validation`, `test` or `all`.
        report: An HTML file to write.
        explain_mistakes: Put attention maps in the report. This imports TensorFlow.
        overwrite: Replace an earlier report.

    `Classifier.stream` describes the other options.
    """
    if explain_mistakes and report is None:
        raise SettingError("--explain-mistakes adds maps to a report. Give --report as well.")
    classifier = as_classifier(model, device).at(max_accuracy_drop, early_exit)
    reading = make_reading(bands, value_range, nodata, any_scale)
    scenes = list_scenes(data)
    if report is not None:
        read = chain([data], classifier.path.iterdir(), *(scene.files for scene in scenes))
        require_free(Path(report), overwrite, read)
    class_indices(scenes, classifier.classes)
    with bars.showing(progress):
        scenes, split, left_out = choose_scenes(
            scenes, split, classifier.folder.seen(), reading.nodata
        )
        evaluation = score(classifier.predictor(), scenes, reading, split, left_out)
        if report is not None:
            report_on(classifier, evaluation, reading, Path(report), explain_mistakes)
    return evaluation


def report_on(
    classifier: Classifier, evaluation: Evaluation, reading: Reading, path: Path, maps: bool = False
) -> None:
    """Write the report of an evaluation."""
    from sceneadapt.reports.report import write_report

    card = classifier.folder.card
    write_report(
        path,
        evaluation,
        card,
        reading,
        classifier.history,
        trade_off(classifier.predictor(), card.calibration, evaluation, reading),
        functools.partial(explain, classifier, **reading.model_dump()) if maps else None,
    )
