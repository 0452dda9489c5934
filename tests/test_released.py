"""What users stored with a released version opens, whole, and answers as it did.

The files in `released/` were written by those versions and must never be edited.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import sceneadapt

MODELS = ("run", "routed", "multispectral")


@pytest.fixture(params=["version_1"])
def answers(request, tmp_path, monkeypatch):
    """Change to a copy of a version's files, and return the answers that it gave."""
    source = Path(__file__).with_name("released") / request.param
    monkeypatch.chdir(shutil.copytree(source, tmp_path / "stored"))
    return json.loads(Path("answers.json").read_text())


@pytest.mark.parametrize("name", MODELS)
def test_a_model_gives_its_old_answers_and_finds_its_test_split(answers, name):
    then = answers[name]
    found = sceneadapt.predict(name, then["data"])
    assert (found.labels, found.exits) == (then["labels"], then["exits"])
    np.testing.assert_allclose(found.confidences, then["confidences"], atol=1e-4)
    fullest = sceneadapt.predict(name, then["data"], early_exit=False)
    np.testing.assert_allclose(fullest.confidences, then["fullest"], atol=1e-4)
    assert sceneadapt.evaluate(name, then["data"], progress=False).predictions.paths == then["test"]


@pytest.mark.parametrize("name", MODELS)
def test_a_model_s_weights_still_make_its_network(answers, name, run_script):
    then = answers[name]
    folder = sceneadapt.export(name, "portable", format="onnx", progress=False)
    labels, confidences, _ = run_script(folder, sorted(Path(then["data"]).absolute().glob("*/*")))
    assert labels == then["labels"]
    np.testing.assert_allclose(confidences, then["confidences"], atol=1e-3)


def test_a_run_keeps_its_history_and_is_known_as_the_same_run(answers):
    same = {"model": "adaptive-tiny", "epochs": 40, "max_accuracy_drop": 20, "progress": False}
    before = Path("run/model/model.json").read_bytes()
    assert len(sceneadapt.train("scenes", "run", reuse=True, **same).history) == 40
    again = sceneadapt.train("run/split.csv", "run", recipe="run/recipe.yaml", reuse=True)
    assert (again.path / "model.json").read_bytes() == before


def test_training_starts_from_it_and_keeps_its_split(answers):
    found = sceneadapt.train("scenes", "new", init="run", effort="quick", seed=3, progress=False)
    tested = sceneadapt.evaluate(found, "scenes", progress=False)
    assert tested.predictions.paths == answers["run"]["test"]
    assert tested.accuracy > 0.8
    grey = np.full((32, 32, 3), 128, np.uint8)
    assert [sceneadapt.predict(one, grey).statuses for one in ("run", found)] == [
        ["ok"],
        ["unknown"],
    ]


def test_a_study_log_gives_its_old_scores(answers):
    found = sceneadapt.score_complexity("scenes", logs="study/logs", progress=False).classes
    assert found == {name: pytest.approx(one) for name, one in answers["study"].items()}


def test_an_unfinished_run_of_the_three_exit_default_model_starts_again(answers):
    identity = json.loads(Path("run/run.json").read_text())
    identity["settings"]["model"] = "adaptive"
    Path("stopped/checkpoints").mkdir(parents=True)
    Path("stopped/checkpoints/run.json").write_text(json.dumps(identity))
    found = sceneadapt.train(
        "scenes", "stopped", model="single-tiny", effort="quick", progress=False
    )
    assert found.spec.name == "single-tiny"
