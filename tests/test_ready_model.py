"""The committed model."""

from pathlib import Path

import numpy as np
import pytest

import sceneadapt

READY = Path(__file__).parents[1] / "saved_models/ucmerced"


@pytest.fixture(scope="module")
def ready():
    return sceneadapt.load(READY)


def test_it_is_small_and_knows_its_ground(ready):
    assert sum(path.stat().st_size for path in READY.glob("*.*")) < 40e6
    assert (ready.spec.input.ground_metres, len(ready.classes)) == (77, 21)


def test_today_s_network_computes_what_its_stored_graphs_do(ready):
    coarse = np.random.default_rng(0).integers(0, 256, (4, 16, 16, 3), np.uint8)
    images = coarse.repeat(16, axis=1).repeat(16, axis=2)
    stored = ready.predict(images, early_exit=False).probabilities
    np.testing.assert_allclose(ready.model(images)["high"], stored, atol=1e-4)


def test_it_scores_as_its_card_says(ready, real_data):
    found = sceneadapt.evaluate(ready, real_data / "ucmerced.csv", progress=False)
    assert found.accuracy >= 0.975
    assert f"{found.accuracy:.2%}" in (READY / "README.md").read_text()


def test_it_calls_clouds_and_another_sensor_unknown_and_says_so(ready, real_data):
    for pattern in ("resisc45_sample/cloud/*", "eurosat4k/*/*0.*"):
        with pytest.warns(sceneadapt.SceneAdaptWarning, match="differs from the training data"):
            statuses = ready.predict(sorted(real_data.glob(pattern))).statuses
        assert statuses.count("unknown") >= 0.8 * len(statuses)
