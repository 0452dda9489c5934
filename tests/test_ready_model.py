"""The committed model. It is also the standing test that format version 1 opens, so it stays."""

from pathlib import Path

import numpy as np
import pytest

import sceneadapt

READY = Path(__file__).parents[1] / "saved_models/ucmerced"


@pytest.fixture(scope="module")
def ready():
    return sceneadapt.load(READY)


def test_it_is_small_and_of_format_version_1(ready):
    assert sum(path.stat().st_size for path in READY.glob("*.*")) < 40e6
    assert (ready.folder.card.format_version, len(ready.classes)) == (1, 21)


def test_today_s_network_computes_what_its_stored_graphs_do(ready):
    coarse = np.random.default_rng(0).integers(0, 256, (4, 16, 16, 3), np.uint8)
    images = coarse.repeat(16, axis=1).repeat(16, axis=2)
    stored = ready.predict(images, early_exit=False).probabilities
    np.testing.assert_allclose(ready.model(images)["high"], stored, atol=1e-4)


def test_it_scores_as_its_card_says(ready, real_data):
    found = sceneadapt.evaluate(ready, real_data / "ucmerced.csv", progress=False)
    assert found.accuracy >= 0.975
    assert f"{found.accuracy:.2%}" in (READY / "README.md").read_text()
