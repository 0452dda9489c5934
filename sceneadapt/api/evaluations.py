"""Scoring models on labelled images: `evaluate` with its report, and `compare`."""

import functools
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from sceneadapt import progress as bars
from sceneadapt.api.explanations import explain
from sceneadapt.data.label_lists import Expected
from sceneadapt.data.scenes import class_names
from sceneadapt.errors import SettingError, listed, warn
from sceneadapt.evaluation.budgets import trade_off
from sceneadapt.evaluation.comparison import Comparison
from sceneadapt.evaluation.scoring import choose_scenes, score, set_others_apart
from sceneadapt.geo.sources import Labelled, list_labelled, source_paths
from sceneadapt.inference.classifier import Model, as_classifier
from sceneadapt.spec.arguments import checked
from sceneadapt.spec.inputs import PathLike, Rasters, Reading
from sceneadapt.storage.outputs import require_free
from sceneadapt.task.metrics import Evaluation


@checked
def evaluate(
    model: Model,
    data: Labelled,
    *,
    split: str = "test",
    imagery: Rasters | None = None,
    label_column: str | None = None,
    tile: int | str | None = None,
    report: PathLike | None = None,
    explain_mistakes: bool = False,
    overwrite: bool = False,
    max_accuracy_drop: float | None = None,
    early_exit: bool | None = None,
    max_unknown: float | None = None,
    bands: Sequence[int] | None = None,
    value_range: tuple[float, float] | None = None,
    nodata: float | str | None = None,
    any_scale: bool = False,
    device: str | None = None,
    progress: bool = True,
) -> Evaluation:
    """Score a model on labelled scenes, whose classes are matched to its own by name.

    A `test` score never counts an image that the model learned from, so on the data that it was
    trained on this uses the run's own test split. Images of classes that it lacks are scored
    apart, on whether it calls them unknown.

    Args:
        model: A classifier, or its folder.
        data: Labelled scenes.
        split: `train`, `validation`, `test` or `all`.
        imagery: With this, `data` is labels on the ground, as for `train`.
        label_column: Their column of classes, unless only one could be meant.
        tile: A scene's side in pixels, or in metres as `"160m"`. None matches the model's.
        report: An HTML file to write.
        explain_mistakes: Put attention maps in the report. This imports TensorFlow.
        overwrite: Replace an earlier report.

    `Classifier.stream` describes the other options.

    Example:
        >>> sceneadapt.evaluate("runs/first", "scenes/", report="report.html").accuracy
    """
    if explain_mistakes and report is None:
        raise SettingError("--explain-mistakes adds maps to a report. Give --report as well.")
    classifier = as_classifier(model, locals())
    reading = Reading.of(locals())
    options = locals()
    with bars.showing(progress):
        scenes = list_labelled(
            data, options, classifier.spec.input, expected=Expected.by(classifier.spec)
        )
    if report is not None:
        read = chain(
            source_paths(data), classifier.path.iterdir(), *(scene.files for scene in scenes)
        )
        require_free(Path(report), overwrite, read)
    set_others_apart(scenes, classifier)  # Refuses the wrong data before any of it is read.
    with bars.showing(progress):
        scenes, split, left_out = choose_scenes(
            scenes, split, classifier.folder.split_record(), reading.nodata
        )
        evaluation = score(classifier, scenes, reading, split, left_out)
        if report is not None:
            from sceneadapt.reports.report import Subject, write_report

            maps = functools.partial(explain, classifier, **reading.model_dump())
            write_report(
                Path(report),
                evaluation,
                Subject(classifier.name, list(map(str, source_paths(data))), classifier.policy),
                reading,
                classifier.history,
                trade_off(classifier, evaluation, reading),
                maps if explain_mistakes else None,
            )
    return evaluation


@checked
def compare(
    first: Model,
    second: Model,
    data: Labelled,
    *,
    split: str = "test",
    imagery: Rasters | None = None,
    label_column: str | None = None,
    tile: int | str | None = None,
    max_accuracy_drop: float | None = None,
    early_exit: bool | None = None,
    max_unknown: float | None = None,
    bands: Sequence[int] | None = None,
    value_range: tuple[float, float] | None = None,
    nodata: float | str | None = None,
    any_scale: bool = False,
    device: str | None = None,
    progress: bool = True,
) -> Comparison:
    """Score two models on the images that `evaluate` would use for both. It describes the options.

    Example:
        >>> sceneadapt.compare("runs/first", "runs/second", "scenes/").difference_interval
    """
    options, reading = dict(locals()), Reading.of(locals())
    classifiers = [as_classifier(model, options) for model in (first, second)]
    if len({type(one.policy.task) for one in classifiers}) > 1:
        raise SettingError("One of these models gives several labels an image, and one only one.")
    grounds = [round(one.spec.input.ground_metres or 0) for one in classifiers]
    if imagery and not tile and grounds[0] != grounds[1]:
        raise SettingError(
            "These models learned from tiles of different sizes, so they have no scenes in common. "
            "Evaluate each, or give --tile to run both at one size."
        )
    with bars.showing(progress):
        spec = classifiers[0].spec
        scenes = list_labelled(data, options, spec.input, expected=Expected.by(spec))
        for classifier in classifiers:
            scenes, others = set_others_apart(scenes, classifier)
            if others:
                warn(f"Leaving out {listed(class_names(others))}, which {classifier.name} lacks.")
            scenes, name, left_out = choose_scenes(
                scenes, split, classifier.folder.split_record(), reading.nodata
            )
        if left_out:
            warn(
                f"Leaving out {left_out:,} test images of the first model that the second learned "
                "from. To keep a run's split, give its split.csv as the next run's DATA."
            )
        scores = [score(classifier, scenes, reading, name) for classifier in classifiers]
        if scores[0].images != scores[1].images:  # They differ in what counts as no data.
            both = list(filter(set(scores[1].scenes).__contains__, scores[0].scenes))
            scores = [score(classifier, both, reading, name) for classifier in classifiers]
    return Comparison(*scores)
