"""Accuracy against cost, as the budget for early exit moves."""

import math
from dataclasses import dataclass

import numpy as np

from sceneadapt.core.pixels import Reading
from sceneadapt.core.stopping import Calibration
from sceneadapt.core.workers import in_parallel, shares
from sceneadapt.data.images import read_batch
from sceneadapt.evaluation.metrics import Evaluation
from sceneadapt.inference.chain import every_exit, replay
from sceneadapt.inference.predictor import Predictor, chunk_size

BUDGETS = (0, 0.1, 0.25, 0.5, 1, 2, 5)
MOST_IMAGES = 2000


@dataclass(frozen=True)
class Tradeoff:
    """One budget in points, the accuracy it gives, and the pixels looked at as a share of those
    that the fullest look alone would take."""

    budget: float
    accuracy: float
    cost: float
    exits: tuple[float, ...]


def trade_off(
    predictor: Predictor, calibration: Calibration, evaluation: Evaluation, reading: Reading
) -> tuple[list[Tradeoff], int]:
    """Run every exit on evenly spaced images and replay each budget; also return their number.

    A model whose exits are not chosen by confidence has no budgets.
    """
    spec = predictor.spec
    if not spec.exits_by_confidence:
        return [], 0
    step = math.ceil(evaluation.images / MOST_IMAGES)
    paths, truth = evaluation.scenes[::step], evaluation.truth[::step]
    parts = list(
        in_parallel(
            lambda chunk: every_exit(
                predictor.segments, read_batch(chunk, spec.pixels, reading).pixels
            ),
            (paths[rows.start : rows.stop] for rows in shares(len(paths), chunk_size(spec.pixels))),
        )
    )
    outputs = {name: np.concatenate([part[name] for part in parts]) for name in spec.exit_names}
    costs = np.cumsum([(exit.scale / spec.pixels.size) ** 2 for exit in spec.exits])
    points = []
    for budget in BUDGETS:
        probabilities, exits = replay(spec, outputs, calibration.thresholds(budget))
        used = np.bincount(exits, minlength=len(costs)) / len(exits)
        accuracy = float((probabilities.argmax(axis=1) == truth).mean())
        points.append(Tradeoff(budget, accuracy, float(used @ costs), tuple(used.tolist())))
    return points, len(truth)
