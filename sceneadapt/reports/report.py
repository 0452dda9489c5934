"""The evaluation report: one page that needs no network."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sceneadapt.data.scenes import NO_LABEL, Scene
from sceneadapt.evaluation.budgets import Tradeoff
from sceneadapt.parallel import in_parallel
from sceneadapt.policy.stopping import Policy
from sceneadapt.redaction import redacted
from sceneadapt.reports import charts
from sceneadapt.reports.overlays import overlay
from sceneadapt.reports.pages import render
from sceneadapt.reports.pictures import as_data_uri, as_picture, shrunk
from sceneadapt.spec.explanations import Explanation
from sceneadapt.spec.inputs import Reading
from sceneadapt.spec.predictions import UNKNOWN
from sceneadapt.storage.outputs import staged
from sceneadapt.task.metrics import Evaluation, wilson_interval

MISTAKES, EXAMPLES, MATRIX_CLASSES = 24, 6, 64
_PICTURED_MISTAKES, _MOST_LISTED = 200, 200_000
_THUMBNAIL, _SMALL_THUMBNAIL = 160, 96


@dataclass(frozen=True)
class Subject:
    """What a report is about: a model's name, the data as it was given, and the budgets."""

    model: str
    data: Sequence[str]
    policy: Policy


def write_report(
    path: Path,
    evaluation: Evaluation,
    subject: Subject,
    reading: Reading,
    history: Sequence[Mapping[str, float]],
    tradeoff: tuple[Sequence[Tradeoff], int],
    explain: Callable[[list[Scene]], list[Explanation]] | None = None,
) -> None:
    """Write the page.

    Args:
        path: The HTML file.
        evaluation: The scores.
        subject: What they are of.
        reading: How the images were read.
        history: The run's learning curves; may be empty.
        tradeoff: From `trade_off`.
        explain: Gives attention maps for the mistakes, if they are wanted.
    """
    found, right, scenes = evaluation.predictions, evaluation.right, evaluation.scenes
    task, spec, exits = found.task, subject.policy.spec, found.exits
    confidences = task.confidence(found.probabilities)[:, 0]
    members = task.members(evaluation.truth, len(spec.classes)), task.chosen(found.probabilities)

    def named(marks: np.ndarray) -> str:
        return ", ".join(itertools.compress(spec.classes, marks))

    def picture(row: int, side: int) -> np.ndarray:
        return shrunk(as_picture(scenes[row], spec.input, reading), side)

    def example(row: int, explanation: Explanation | None = None) -> dict[str, Any]:
        shown, (true, said) = picture(row, _THUMBNAIL), (one[row] for one in members)
        return {
            "picture": as_data_uri(shown),
            "map": explanation and as_data_uri(overlay(shown, explanation.map)),
            "path": found.paths[row],
            "truth": named(true) or NO_LABEL,
            "label": named(said) or NO_LABEL,
            "missed": named(true & ~said),
            "extra": named(said & ~true),
            "right": right[row],
            "confidence": confidences[row],
            "exit": exits[row],
        }

    order = np.argsort(-task.odds_against(found.probabilities.astype(float), evaluation.truth))
    wrong, listed = order[~right[order]].tolist(), order[np.argsort(right[order], kind="stable")]
    listed, surest = listed[:_MOST_LISTED], wrong[:MISTAKES]
    maps = explain([scenes[row] for row in surest]) if explain and wrong else [None] * len(surest)
    page = render(
        "report.html",
        subject=subject,
        data=list(map(redacted, subject.data)),
        spec=spec,
        task=task,
        scores=evaluation,
        intervals=evaluation.intervals(),
        classes=_classes(evaluation),
        matrix=_matrix(evaluation) if task.exclusive else None,
        images={
            "rows": [
                [found.paths[i], *(np.flatnonzero(one[i]).tolist() for one in members), percent]
                for i, percent in zip(
                    listed, np.rint(100 * confidences[listed]).tolist(), strict=True
                )
            ],
            "pictures": list(
                in_parallel(
                    lambda row: as_data_uri(picture(row, _SMALL_THUMBNAIL)),
                    wrong[:_PICTURED_MISTAKES],
                )
            ),
        },
        curves=[
            charts.learning_curve(history, measure, title)
            for measure, title in (("accuracy", task.credit_name), ("loss", "loss"))
            if history
        ],
        reliability=charts.reliability_diagram(evaluation.reliability),
        tradeoff=tradeoff[0],
        tradeoff_images=tradeoff[1],
        cost_curve=tradeoff[0] and charts.cost_curve(tradeoff[0], task.credit_name),
        examples=[
            [example(row) for row in rows[:: len(rows) // EXAMPLES or 1][:EXAMPLES]]
            for rows in (np.flatnonzero(found.exit_indices == i) for i in range(len(spec.exits)))
        ],
        unknown=[
            example(row)
            for row in np.argsort(-found.novelties, kind="stable")[: 2 * EXAMPLES]
            if found.status_indices[row] == UNKNOWN
        ],
        mistakes=[example(row, one) for row, one in zip(surest, maps, strict=True)],
        wrong=len(wrong),
    )
    with staged(path) as draft:
        draft.write_text(page, encoding="utf-8")


def _classes(evaluation: Evaluation) -> list[dict[str, Any]]:
    """Return the scores of each class that has images, weakest first."""
    found = evaluation.predictions
    answered, rows = found.task.chosen(found.probabilities).sum(axis=0), []
    for name, one in evaluation.classes.items():
        if images := one["images"]:
            place, right = found.classes.index(name), round(one["recall"] * images)
            counts = {"right": right, "missed": images - right, "extra": answered[place] - right}
            interval = wilson_interval(right, images)
            rows.append({"name": name, "place": place, "interval": interval, **counts, **one})
    return sorted(rows, key=lambda row: row["f1"])


def _matrix(evaluation: Evaluation) -> dict[str, Any]:
    """Return the confusion matrix of the classes in use, or of the most confused among many."""
    confusion = evaluation.confusion
    used = confusion.sum(axis=0) + confusion.sum(axis=1)
    mistakes = used - 2 * np.diag(confusion)
    kept = sorted([i for i in np.argsort(-mistakes, kind="stable") if used[i]][:MATRIX_CLASSES])
    return {
        "places": kept,
        "counts": confusion[np.ix_(kept, kept)].tolist(),
        "totals": confusion[kept].sum(axis=1).tolist(),
        "left_out": np.count_nonzero(used) - len(kept),
    }
