"""What every kind of model must do: train, save, load, predict and export, all agreeing."""

import shutil

import numpy as np
import pytest
from PIL import Image

import sceneadapt
from sceneadapt.data import reader
from sceneadapt.data.inputs import list_images
from sceneadapt.data.manifests import read_manifest
from sceneadapt.models.devices import keras_runner
from sceneadapt.policy.chain import run_chain, with_novelty
from sceneadapt.serving.sessions import serve

KINDS = ["single-tiny", "routed-tiny", "adaptive-tiny", "thinned", "multilabel"]


def read_image(image, *arguments):
    return reader.read_image(*list_images(image), *arguments)


@pytest.fixture(scope="module", params=KINDS)
def classifier(request, trained):
    return trained(request.param)


@pytest.fixture(scope="module")
def data(classifier, scenes, tagged):
    return tagged if classifier.spec.thresholds else scenes


@pytest.fixture(scope="module")
def held_out(classifier):
    scenes = read_manifest(classifier.path.parent / "split.csv")
    return [scene for scene in scenes if scene.split == "test"]


@pytest.fixture(scope="module")
def strangers(tmp_path_factory):
    """Flat colours, among them that of the synthetic water, and noise."""
    folder, random = tmp_path_factory.mktemp("strangers"), np.random.default_rng(0)
    images = [np.full((32, 32, 3), one) for one in ((45, 85, 110), (128,) * 3, (200, 30, 30))]
    images += [random.integers(0, 256, (32, 32, bands)).repeat(3 // bands, -1) for bands in (1, 3)]
    for number, image in enumerate(images):
        Image.fromarray(image.astype("uint8")).save(folder / f"{number}.png")
    return sorted(folder.iterdir())


@pytest.fixture(scope="module")
def found(classifier, held_out, strangers):
    return classifier.predict([*(scene.path for scene in held_out), *strangers])


def test_flat_colours_and_noise_are_unknown_and_few_familiar_images_are(found, held_out):
    assert found.statuses[len(held_out) :] == ["unknown"] * 5
    assert found.labels[len(held_out) :] == [""] * 5
    assert all(found.nearest)
    assert found.statuses[: len(held_out)].count("unknown") <= 6


def test_the_share_of_unknown_images_moves_without_retraining(classifier, found):
    counts = [
        classifier.predict(found.paths, max_unknown=percent).statuses.count("unknown")
        for percent in (0, 2, 30)
    ]
    assert counts[0] == 0 < counts[1] < counts[2] < 0.6 * len(found)


def test_it_learns(found, held_out):
    assert np.mean([a == b.label for a, b in zip(found.labels, held_out, strict=False)]) > 0.75


def test_every_row_holds_probabilities_and_several_exits_answer(classifier, found):
    assert 0 <= found.probabilities.min() < found.probabilities.max() <= 1
    assert np.allclose(found.probabilities.sum(axis=1), 1, atol=1e-5) == found.task.exclusive
    assert len(set(found.exits)) >= min(2, len(classifier.spec.exits))


def test_the_model_folder_works_when_copied_alone(classifier, found, tmp_path):
    shutil.copytree(classifier.path, tmp_path / "copy")
    again = sceneadapt.load(tmp_path / "copy").predict(found.paths)
    np.testing.assert_array_equal(again.probabilities, found.probabilities)


def test_an_answer_does_not_depend_on_the_rest_of_the_batch(classifier, found):
    for row in (0, 17, 50):
        alone = classifier.predict(found.paths[row])
        np.testing.assert_allclose(alone.probabilities[0], found.probabilities[row], atol=1e-6)
        assert alone[0] == found[row]


def test_keras_gives_the_answers_of_the_fast_runtime(classifier, found):
    spec = classifier.spec
    pixels = np.stack([read_image(path, spec.input) for path in found.paths])
    outputs = classifier.model.predict(pixels, verbose=0)
    outputs = outputs if isinstance(outputs, dict) else {"final": outputs}
    assert sorted(outputs) == sorted(spec.exit_names)
    for row, index in enumerate(found.exit_indices):
        exit = spec.exits[index]
        own = outputs[exit.name][row]
        assert exit.classes[own.argmax()] == found.nearest[row]
        if not spec.router:
            np.testing.assert_allclose(own, found.probabilities[row], atol=1e-4)


def test_the_chain_that_a_gpu_would_run_gives_the_same_answers(classifier, found):
    segments = {
        name: keras_runner(one, "cpu") for name, one in classifier.network().segments().items()
    }
    pixels = np.stack([read_image(path, classifier.spec.input) for path in found.paths])
    segments = with_novelty(classifier.spec, segments, classifier.folder.detectors())
    again = run_chain(classifier.policy, segments, pixels)
    np.testing.assert_allclose(again.probabilities, found.probabilities, atol=1e-4)


def test_both_signatures_of_the_export_agree_with_predict(classifier, found, tmp_path):
    path = sceneadapt.export(classifier, tmp_path, progress=False)
    assert path == tmp_path / "1"
    pixels = np.stack([read_image(one, classifier.spec.input) for one in found.paths])
    encoded = [open(one, "rb").read() for one in found.paths]  # noqa: SIM115
    served = serve(path, {"pixels": pixels, "image_bytes": encoded})
    for name, answers in served.items():
        # The graph's resizing may differ by a grey level.
        atol = 0.05 if name == "image_bytes" and classifier.spec.input.size != 32 else 1e-4
        assert answers["label"].tolist() == found.labels
        assert answers["exit"].tolist() == found.exits
        assert answers["status"].tolist() == found.statuses
        assert answers["nearest"].tolist() == found.nearest
        np.testing.assert_allclose(
            answers["novelty"], found.novelties, atol=0.02 + 5 * atol, rtol=0.01
        )
        np.testing.assert_allclose(answers["probabilities"], found.probabilities, atol=atol)
        np.testing.assert_allclose(answers["confidence"], found.confidences, atol=atol)


@pytest.mark.parametrize("format", ["onnx", "litert"])
def test_a_portable_export_s_own_script_agrees_with_predict(
    classifier, found, format, run_script, tmp_path
):
    folder = sceneadapt.export(classifier, tmp_path, format=format, progress=False)
    labels, confidences, exits = run_script(folder, found.paths)
    assert (labels, exits) == (found.labels, found.exits)
    np.testing.assert_allclose(confidences, found.confidences, atol=1e-4)


def test_evaluate_scores_the_saved_test_split(classifier, data, found, held_out):
    evaluation = sceneadapt.evaluate(classifier, data, progress=False)
    assert sorted(evaluation.predictions.paths) == sorted(scene.path for scene in held_out)
    right = sum(a == b.label for a, b in zip(found.guesses, held_out, strict=False))
    assert evaluation.accuracy == right / len(held_out)
    if classifier.spec.router:
        levels = {name: exit for exit in classifier.spec.exits for name in exit.classes}
        pixels = np.stack([read_image(scene.path, classifier.spec.input) for scene in held_out])
        outputs = classifier.model.predict(pixels, verbose=0)
        exits = [levels[scene.label] for scene in held_out]
        told = [exit.classes[outputs[exit.name][row].argmax()] for row, exit in enumerate(exits)]
        assert evaluation.true_label_accuracy == np.mean(
            np.equal(told, [s.label for s in held_out])
        )
        assert evaluation.router_accuracy == pytest.approx(
            np.mean(np.equal(found.exits[: len(exits)], [e.name for e in exits]))
        )


def test_users_can_fit_the_keras_model_on_the_dataset(classifier, data):
    model = sceneadapt.load(classifier.path).model
    losses = (
        "binary_crossentropy" if classifier.spec.thresholds else "sparse_categorical_crossentropy"
    )
    model.compile(
        "sgd", dict.fromkeys(model.output, losses) if isinstance(model.output, dict) else losses
    )
    # A label that did not match its output would give a loss near or above chance's.
    assert model.evaluate(
        sceneadapt.dataset(data, model, split="test"), verbose=0, return_dict=True
    )["loss"] < 0.7 * len(model.outputs)
    assert np.isfinite(
        model.fit(sceneadapt.dataset(data, model), shuffle=False, verbose=0).history["loss"][0]
    )
