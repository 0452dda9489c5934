"""The evaluation report: one page that needs no network."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sceneadapt.data.scenes import Scene
from sceneadapt.evaluation.budgets import Tradeoff
from sceneadapt.reports import charts
from sceneadapt.reports.overlays import overlay
from sceneadapt.reports.pages import render
from sceneadapt.reports.pictures import as_data_uri, as_picture, shrunk
from sceneadapt.spec.explanations import Explanation
from sceneadapt.spec.inputs import Reading
from sceneadapt.spec.predictions import UNKNOWN
from sceneadapt.storage.model_folder import Card
from sceneadapt.storage.outputs import staged
from sceneadapt.task.metrics import Evaluation, wilson_interval

MISTAKES, EXAMPLES, MATRIX_CLASSES = 24, 6, 64
_THUMBNAIL = 160


def write_report(
    path: Path,
    evaluation: Evaluation,
    card: Card,
    reading: Reading,
    history: Sequence[Mapping[str, float]],
    tradeoff: tuple[Sequence[Tradeoff], int],
    explain: Callable[[list[Scene]], list[Explanation]] | None = None,
) -> None:
    """Write the page.

    Args:
        path: The HTML file.
        evaluation: The scores.
        card: The model.
        reading: How its images were read.
        history: The run's learning curves; may be empty.
        tradeoff: From `trade_off`.
        explain: Gives attention maps for the mistakes, if they are wanted.
    """
    found, right = evaluation.predictions, evaluation.right
    confidences, labels, exits = found.confidences, found.nearest, found.exits

    def example(row: int, explanation: Explanation | None = None) -> dict[str, Any]:
        picture = shrunk(as_picture(evaluation.scenes[row], card.spec.input, reading), _THUMBNAIL)
        return {
            "picture": as_data_uri(picture),
            "map": explanation and as_data_uri(overlay(picture, explanation.map)),
            "name": Path(found.paths[row]).name,
            "truth": found.classes[evaluation.truth[row]],
            "label": labels[row],
            "confidence": confidences[row],
            "exit": exits[row],
        }

    wrong = [row for row in np.argsort(-confidences, kind="stable") if not right[row]][:MISTAKES]
    maps = (
        explain([evaluation.scenes[row] for row in wrong])
        if explain and wrong
        else [None] * len(wrong)
    )
    by_exit = [
        np.flatnonzero(found.exit_indices == index) for index in range(len(found.exit_names))
    ]
    page = render(
        "report.html",
        card=card,
        scores=evaluation,
        intervals=evaluation.intervals(),
        classes=[
            {
                "name": name,
                **one,
                "interval": wilson_interval(round(one["recall"] * one["images"]), one["images"])
                if one["images"]
                else None,
            }
            for name, one in evaluation.classes.items()
        ],
        matrix=_matrix(evaluation),
        curves=[charts.learning_curve(history, one) for one in ("accuracy", "loss") if history],
        reliability=charts.reliability_diagram(evaluation.reliability),
        tradeoff=tradeoff[0],
        tradeoff_images=tradeoff[1],
        cost_curve=tradeoff[0] and charts.cost_curve(tradeoff[0]),
        examples=[
            [example(row) for row in rows[:: len(rows) // EXAMPLES or 1][:EXAMPLES]]
            for rows in by_exit
        ],
        unknown=[
            example(row)
            for row in np.argsort(-found.novelties, kind="stable")[: 2 * EXAMPLES]
            if found.status_indices[row] == UNKNOWN
        ],
        mistakes=[example(row, one) for row, one in zip(wrong, maps, strict=True)],
    )
    with staged(path) as draft:
        draft.write_text(page, encoding="utf-8")


def _matrix(evaluation: Evaluation) -> dict[str, Any]:
    """Return the confusion matrix of the classes in use, or of the most confused among many."""
    confusion = evaluation.confusion
    used = confusion.sum(axis=0) + confusion.sum(axis=1)
    mistakes = used - 2 * np.diag(confusion)
    kept = sorted([i for i in np.argsort(-mistakes, kind="stable") if used[i]][:MATRIX_CLASSES])
    return {
        "names": [evaluation.predictions.classes[i] for i in kept],
        "counts": confusion[np.ix_(kept, kept)].tolist(),
        "totals": confusion[kept].sum(axis=1).tolist(),
        "left_out": np.count_nonzero(used) - len(kept),
    }
