import json
import os
import runpy
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import sceneadapt
from sceneadapt.errors import ModelError
from sceneadapt.models.devices import part_runner
from sceneadapt.models.pretrained import adapt_stem
from sceneadapt.spec.catalog import make_spec
from sceneadapt.spec.inputs import InputSpec
from sceneadapt.spec.recipe import Recipe
from sceneadapt.training.initial_weights import start_network

REFERENCE = np.load(Path(__file__).with_name("reference_outputs.npz"))
synthetic_weights = runpy.run_path(Path(__file__).with_name("synthetic_weights.py"))[
    "synthetic_weights"
]


@pytest.mark.parametrize(
    "name", ["mobilenet-v3", "resnet18", "vgg16", "vgg19", "mobilenet-v1", "adaptive-large"]
)
def test_features_match_timm_in_keras_and_on_the_fast_runtime(fetch, name, request):
    if name in ("vgg16", "adaptive-large"):
        request.getfixturevalue("real_data")  # Only then are hundreds of MB downloaded.
    shapes = REFERENCE.get(f"{name}/shapes")
    published = fetch(name) if shapes is None else synthetic_weights(json.loads(str(shapes)))
    network = start_network(make_spec(name, "ab", InputSpec()), Recipe(), published, {})
    tensors = list(network.exits.values())[-1]
    outputs = {"map": list(tensors.stages.values())[-1], "features": tensors.features}
    given = {"pixels": REFERENCE["image"][None]}
    in_keras = network.between(["pixels"], outputs.values()).predict_on_batch(given)
    for found in (in_keras, part_runner(network, 224, "pixels", outputs.values(), "cpu")(given)):
        for key, tensor in outputs.items():
            expected = REFERENCE[f"{name}/{key}"]
            np.testing.assert_allclose(
                found[tensor][0, ..., :: 8 if key == "map" else 1],
                expected,
                atol=1e-3 * np.ptp(expected),
                rtol=0,
            )


def test_a_local_file_needs_no_hub_and_a_wrong_one_is_refused(fetch, tmp_path, monkeypatch):
    published = fetch("resnet18")
    save_file(published, tmp_path / "w.safetensors")
    monkeypatch.delattr("sceneadapt.storage.hub._download")
    model = sceneadapt.build_model("resnet18", 3, size=32, weights=tmp_path / "w.safetensors")
    assert (
        model.get_layer("conv1").kernel.numpy().transpose(3, 2, 0, 1) == published["conv1.weight"]
    ).all()
    with pytest.raises(ModelError, match=r"no conv_stem\.weight"):
        sceneadapt.build_model("mobilenet-v3", 3, size=32, weights=tmp_path / "w.safetensors")


def test_with_no_network_and_no_cache_training_says_so(command, scenes, tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    result = command("train", scenes, "--out", tmp_path / "run", env=offline)
    assert result.returncode == 2
    assert "not cached and could not be downloaded" in result.stderr
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("bands", [1, 2, 3, 4, 13])
def test_an_adapted_stem_answers_grey_as_the_original_does(bands):
    kernel = np.random.default_rng(0).normal(size=(3, 3, 3, 5))
    adapted = adapt_stem(kernel, bands)
    np.testing.assert_allclose(adapted.sum(axis=2), kernel.sum(axis=2))
    assert adapted.shape[2] == bands
    assert abs(adapted).min() > 0
