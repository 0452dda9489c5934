import numpy as np
import pytest
import tensorflow as tf

import sceneadapt
from sceneadapt.spec.recipe import Recipe
from sceneadapt.storage.run_folder import read_history
from sceneadapt.task import OneLabel
from sceneadapt.training.mixed_precision import choose_precision
from sceneadapt.training.strategy import get_distribution
from sceneadapt.training.train_step import Trainer

HALVES = ("bfloat16", "float16")


@pytest.mark.parametrize("precision", HALVES)
def test_half_precision_learns_as_float32_does_and_saves_float32(precision, scenes, tmp_path):
    settings = {"model": "single-tiny", "size": 16, "steps": 24, "progress": False}
    full = sceneadapt.train(scenes, tmp_path / "full", **settings)
    half = sceneadapt.train(scenes, tmp_path / "half", precision=precision, **settings)
    wanted, found = ([row["loss"] for row in read_history(one.path)] for one in (full, half))
    assert found != wanted
    assert found == pytest.approx(wanted, rel=0.05)
    assert {array.dtype.name for array in half.folder.weights().values()} == {"float32"}
    assert {layer.compute_dtype for layer in half.model.layers} == {"float32"}


@pytest.mark.parametrize("precision", HALVES)
def test_logits_and_raw_pixels_stay_float32(precision, trained):
    network = trained().network()
    exits = [tensors.learned for tensors in network.exits.values()]
    model = network.between(["pixels"], exits)
    trainer = Trainer(
        model, OneLabel(), exits, Recipe(precision=precision), get_distribution("cpu")
    )
    kinds = {type(layer).__name__: layer.compute_dtype for layer in trainer.model.layers}
    assert kinds["Conv2D"] == kinds["BatchNormalization"] == precision
    logits = trainer.model({"pixels": np.full((1, 32, 32, 3), 65535, np.float32)})
    assert all(one.dtype == tf.float32 and np.isfinite(one).all() for one in logits.values())
    scaled = any(variable.name == "dynamic_scale" for variable in trainer.variables)
    assert scaled == (precision == "float16")


@pytest.mark.parametrize(
    ("capabilities", "wanted"),
    [([(8, 0), (9, 0)], "bfloat16"), ([(7, 5)], "float16"), ([(9, 0), (7, 0)], "float16")],
)
def test_a_gpu_gets_the_half_precision_that_it_has(capabilities, wanted, monkeypatch):
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda _: capabilities)
    monkeypatch.setattr(
        tf.config.experimental, "get_device_details", lambda one: {"compute_capability": one}
    )
    assert choose_precision("auto", "gpu") == wanted
    assert choose_precision("auto", "cpu") == choose_precision("float32", "gpu") == "float32"
