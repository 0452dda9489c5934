"""Accuracy against cost, as the budget for early exit moves."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from sceneadapt.data.reader import read_batch
from sceneadapt.inference.classifier import Classifier
from sceneadapt.inference.predictor import chunk_size
from sceneadapt.parallel import in_parallel, shares
from sceneadapt.policy.chain import every_exit, replay
from sceneadapt.policy.stopping import Policy
from sceneadapt.spec.inputs import Reading
from sceneadapt.task.metrics import Evaluation

BUDGETS = (0, 0.1, 0.25, 0.5, 1, 2, 5)
MOST_IMAGES = 2000


@dataclass(frozen=True)
class Tradeoff:
    """One budget in points, the mean credit it gives, and the pixels looked at as a share of
    those that the fullest look alone would take."""

    budget: float
    credit: float
    cost: float
    exits: tuple[float, ...]


def trade_off(
    classifier: Classifier, evaluation: Evaluation, reading: Reading
) -> tuple[list[Tradeoff], int]:
    """Run every exit on evenly spaced images, and return `replay_budgets` of them."""
    spec = classifier.spec
    if not spec.exits_by_confidence:
        return [], 0
    step = math.ceil(evaluation.images / MOST_IMAGES)
    paths, truth = evaluation.scenes[::step], evaluation.truth[::step]
    parts = list(
        in_parallel(
            lambda chunk: every_exit(
                classifier.segments, read_batch(chunk, spec.input, reading).pixels
            ),
            (paths[rows.start : rows.stop] for rows in shares(len(paths), chunk_size(spec.input))),
        )
    )
    outputs = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return replay_budgets(classifier.policy, outputs, truth)


def replay_budgets(
    policy: Policy, outputs: Mapping[str, np.ndarray], truth: np.ndarray
) -> tuple[list[Tradeoff], int]:
    """Return what each budget gives on images' outputs at every exit, and their number.

    A model whose exits are not chosen by confidence has no budgets.
    """
    if not (spec := policy.spec).exits_by_confidence:
        return [], 0
    costs = np.cumsum([(exit.scale / spec.input.size) ** 2 for exit in spec.exits])
    points = []
    for budget in BUDGETS:
        answers = replay(replace(policy, max_accuracy_drop=budget, early_exit=True), outputs)
        used = np.bincount(answers.exits, minlength=len(costs)) / len(truth)
        credit = float(policy.task.credit(answers.probabilities, truth).mean())
        points.append(Tradeoff(budget, credit, float(used @ costs), tuple(used.tolist())))
    return points, len(truth)
