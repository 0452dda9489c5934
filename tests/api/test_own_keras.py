"""The user's own Keras code, arrays and callbacks."""

import csv
import re
from pathlib import Path

import cv2
import numpy as np
import pytest

import sceneadapt


def test_the_manual_s_own_keras_example_runs_through_to_an_export(
    scenes, fetch, tmp_path, monkeypatch
):
    fetch("resnet18")
    manual = (Path(__file__).parents[2] / "docs/api.md").read_text()
    (example,) = (one for one in re.findall(r"(?s)```python\n(.*?)```", manual) if "adopt" in one)
    monkeypatch.chdir(tmp_path)
    Path("scenes").symlink_to(scenes)
    smaller = example.replace("classes=10, size=128", "classes=6, size=32").replace(
        "epochs=5", "epochs=2"
    )
    exec(smaller, made := {})
    assert Path("serving/own/1/saved_model.pb").is_file()
    found = made["classifier"].predict(scenes)
    own = made["model"].predict(np.stack([cv2.imread(path)[..., ::-1] for path in found.paths]))
    assert (own.argmax(axis=1) == found.nearest_indices).all()
    assert made["classifier"].predict(np.full((32, 32, 3), 99, np.uint8)).statuses == ["unknown"]


def test_an_adopted_chain_keeps_its_features_and_other_models_are_refused(scenes, tmp_path):
    names = sorted(path.name for path in scenes.iterdir())[::-1]
    model = sceneadapt.build_model("adaptive-tiny", names, size=32)
    found = sceneadapt.adopt(model, scenes, tmp_path / "run", progress=False)
    assert list(found.classes) == names
    assert sceneadapt.evaluate(found, scenes, progress=False).accuracy > 0.75
    kept = found.folder.weights()["high-features.3/kernel"]
    assert (kept == model.get_layer("high-features.3").kernel.numpy()).all()
    with pytest.raises(sceneadapt.SceneAdaptError, match="has the classes a, b"):
        sceneadapt.adopt(
            sceneadapt.build_model("single-tiny", ["a", "b"], size=32), scenes, tmp_path / "b"
        )
    with pytest.raises(sceneadapt.SceneAdaptError, match="build_model"):
        sceneadapt.adopt("runs/first", scenes, tmp_path / "c")


def test_arrays_train_as_their_files_do_and_callbacks_follow(scenes, tmp_path):
    import keras

    paths = sorted(scenes.glob("*/*"))
    images = np.stack([cv2.imread(str(path))[..., ::-1] for path in paths])
    options = {"model": "single-tiny", "epochs": 9, "progress": False}
    callbacks = [
        keras.callbacks.CSVLogger(tmp_path / "log.csv"),
        keras.callbacks.TensorBoard(str(tmp_path / "board")),
        keras.callbacks.EarlyStopping(min_delta=99, patience=2),
    ]
    labels = np.array([path.parent.name for path in paths])
    found = sceneadapt.train(images, tmp_path / "a", labels=labels, callbacks=callbacks, **options)
    logged = list(csv.DictReader((tmp_path / "log.csv").read_text().splitlines()))
    whole = sceneadapt.train(scenes, tmp_path / "b", **options).history
    assert found.history == whole[:3]
    assert [float(row["val_loss"]) for row in logged] == [
        row["validation_loss"] for row in whole[:3]
    ]
    with pytest.raises(sceneadapt.SceneAdaptError, match="360 images but 2 labels"):
        sceneadapt.train(images, tmp_path / "c", labels=[0, 1])
