import json
import shutil

import pytest

import sceneadapt
from sceneadapt.errors import ModelError


@pytest.fixture
def folder(trained, tmp_path):
    return shutil.copytree(trained().path, tmp_path / "model")


@pytest.mark.parametrize("name", ["weights.safetensors", "low.onnx", "model.json"])
def test_a_truncated_file_is_named(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:-20])
    with pytest.raises(ModelError, match=f"damaged: {name}"):
        sceneadapt.load(folder)


def test_a_newer_format_asks_for_an_upgrade(folder):
    card = json.loads((folder / "model.json").read_text())
    assert card["format_version"] == 1
    (folder / "model.json").write_text(json.dumps(card | {"format_version": 2, "new": 1}))
    with pytest.raises(ModelError, match=r"version 2.*Upgrade"):
        sceneadapt.load(folder)


def test_a_loaded_model_outlives_its_folder(folder, scenes):
    classifier = sceneadapt.load(folder)
    before = classifier.predict(scenes / "town").probabilities
    (folder / "weights.safetensors").write_bytes(b"")
    assert (classifier.predict(scenes / "town").probabilities == before).all()


def test_whoever_can_read_the_card_can_read_the_weights(trained):
    assert len({path.stat().st_mode for path in trained().path.iterdir()}) == 1
