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
    assert card["format_version"] == 2
    (folder / "model.json").write_text(json.dumps(card | {"format_version": 3, "new": 1}))
    with pytest.raises(ModelError, match=r"version 3.*Upgrade"):
        sceneadapt.load(folder)


def test_a_loaded_model_outlives_its_folder(folder, scenes):
    classifier = sceneadapt.load(folder)
    before = classifier.predict(scenes / "town").probabilities
    (folder / "weights.safetensors").write_bytes(b"")
    assert (classifier.predict(scenes / "town").probabilities == before).all()


def test_whoever_can_read_the_card_can_read_the_weights(trained):
    assert len({path.stat().st_mode for path in trained().path.iterdir()}) == 1


def test_an_edited_card_is_damaged_and_one_with_other_spacing_is_not(folder):
    text = (folder / "model.json").read_text()
    (folder / "model.json").write_text(json.dumps(json.loads(text), indent=4), newline="\r\n")
    assert sceneadapt.load(folder).classes[0] == "farmland"
    (folder / "model.json").write_text(text.replace('"farmland"', '"fields"'))
    with pytest.raises(ModelError, match=r"damaged: model\.json has been edited"):
        sceneadapt.load(folder)


def test_a_folder_of_links_loads(folder, scenes, tmp_path):
    (snapshot := tmp_path / "snapshot").mkdir()
    for number, file in enumerate(folder.iterdir()):
        (snapshot / file.name).symlink_to(shutil.copy(file, tmp_path / f"blob{number}"))
    linked, plain = (sceneadapt.predict(one, scenes / "town") for one in (snapshot, folder))
    assert (linked.probabilities == plain.probabilities).all()
