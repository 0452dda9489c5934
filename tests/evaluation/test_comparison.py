import json

import numpy as np
import pytest

import sceneadapt
from sceneadapt.data.scenes import Scene
from sceneadapt.task import OneLabel


def evaluation(right):
    zeros = np.zeros(len(right), int)
    found = sceneadapt.Predictions(
        OneLabel(),
        ("a", "b"),
        ("final",),
        np.eye(2)[1 - right],
        zeros,
        zeros,
        zeros,
        [""] * len(right),
    )
    return sceneadapt.Evaluation(found, zeros, [Scene(f"{i}.png", "a") for i in range(len(right))])


def test_the_paired_interval_covers_the_true_difference_and_is_no_wider_than_it_needs():
    random, covered = np.random.default_rng(0), []
    for _ in range(400):
        kinds = random.choice(4, 200, p=[0.85, 0.02, 0.05, 0.08])  # Both, first, second, neither.
        first, second = (evaluation(1 * np.isin(kinds, [0, own])) for own in (1, 2))
        low, high = sceneadapt.Comparison(first, second).difference_interval
        covered.append(low <= 0.03 <= high)
    assert np.mean(covered) == pytest.approx(0.96, abs=0.025)


def test_models_are_compared_on_images_that_neither_learned_from(run, scenes, command, tmp_path):
    other = sceneadapt.train(scenes, tmp_path, model="single-tiny", effort="quick", seed=1)
    tests = [sceneadapt.evaluate(one, scenes).predictions for one in (run, other)]
    both = {a.path: (a.nearest, b.nearest) for a in tests[0] for b in tests[1] if a.path == b.path}
    facts = json.loads(command("compare", run, tmp_path, scenes, "--json").stdout)
    assert 0 < facts["images"] == len(both) < 72
    changes = {one["path"]: (one["first"], one["second"]) for one in facts["changes"]}
    assert changes == {path: pair for path, pair in both.items() if pair[0] != pair[1]}
    accuracies = [np.mean([f"/{pair[i]}/" in path for path, pair in both.items()]) for i in (0, 1)]
    assert facts["difference"] == pytest.approx(accuracies[1] - accuracies[0])
