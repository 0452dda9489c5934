import csv
import json
import os
import re
import shutil

import pytest

import sceneadapt


def test_the_demo_runs_offline_and_quietly(command, tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    offline.pop("TF_CPP_MIN_LOG_LEVEL", None)
    result = command("demo", cwd=tmp_path, env=offline)
    assert result.returncode == 0, result.stderr
    assert "synthetic" in result.stdout
    assert float(re.search(r"Accuracy ([\d.]+)%", result.stdout)[1]) > 85
    assert result.stdout.splitlines()[-1].strip().startswith("sceneadapt train ")
    assert (tmp_path / "sceneadapt-demo/serving/1/saved_model.pb").exists()
    assert not re.search(r"(?i)warning|tensorflow|absl|\.cc:", result.stderr)


def test_predict_writes_paths_as_given_in_order(command, run, scenes):
    given = ["./water/water_0001.png", "town", "forest/../forest/forest_0000.png"]
    rows = list(csv.DictReader(command("predict", run, *given, cwd=scenes).stdout.splitlines()))
    paths = [given[0], *(f"town/town_{n:04}.png" for n in range(60)), given[2]]
    assert list(rows[0]) == ["path", "label", "confidence", "exit", "status", "nearest", "novelty"]
    assert [row["path"] for row in rows] == paths
    assert [row["label"] for row in rows] == sceneadapt.predict(
        run, [scenes / one for one in paths]
    ).labels


def test_predict_keeps_good_rows_and_names_the_bad_file(command, run, scenes, tmp_path):
    shutil.copy(next(scenes.glob("water/*")), tmp_path / "=cmd().png")
    (tmp_path / "bad.png").touch()
    result = command("predict", run, "bad.png", "=cmd().png", "--out", "out.csv", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert "bad.png is empty" in result.stderr
    assert (tmp_path / "out.csv").read_text().splitlines()[1].startswith("'=cmd().png,water,")


def test_evaluate_prints_one_json_object(command, run, scenes):
    facts = json.loads(command("evaluate", run, scenes, "--json", "--no-early-exit").stdout)
    assert (facts["images"], facts["exits"]) == (72, {"low": 0, "middle": 0, "high": 1})
    assert 0.7 < facts["kappa"] <= facts["accuracy"] <= 1


def imports(result):
    return set(re.findall(r"\| +(\w+)$", result.stderr, re.MULTILINE))


def test_help_and_predict_do_not_import_tensorflow(command, run, scenes):
    assert not imports(command("--help", python=["-X", "importtime"])) & {"numpy", "tensorflow"}
    loaded = imports(command("predict", run, scenes / "water", python=["-X", "importtime"]))
    assert "openvino" in loaded
    assert not loaded & {"tensorflow", "keras", "scipy", "rasterio"}


@pytest.fixture(scope="module")
def workplace(tmp_path_factory, picture, run):
    folder = tmp_path_factory.mktemp("mistakes")
    for name in ("one/a/1", "empty/a/1", "broken/a/1", "few/a/1", "few/b/1"):
        picture(folder / f"{name}.png")
    (folder / "empty/b").mkdir()
    (folder / "broken/b").mkdir()
    for name in ("broken/b/2.jpg", "broken/b/3.png", "taken.csv"):
        (folder / name).write_text("text")
    shutil.copytree(run, folder / "run")
    return folder


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train nowhere --out new", "nowhere does not exist"),
        ("train one --out new", "only one class, 'a'"),
        ("train empty --out new", "No images in empty/b"),
        ("train broken --out new", r"2 images cannot be used:\n.*2\.jpg.*\n.*3\.png"),
        ("train few --out new", "too few distinct images"),
        ("train few --out run", "already holds a finished run"),
        ("train few --out taken.csv", "not a writable folder"),
        ("train few --out new --model vgg99", "Unknown model 'vgg99'. Choose one of: adaptive"),
        ("train few --out new --effort max", "effort is 'max'.*'quick', 'standard' or 'best'"),
        ("predict one few", "one holds no model.json"),
        ("predict run missing.png", "missing.png does not exist"),
        ("predict run few --out taken.csv", "taken.csv already exists"),
        ("predict run few --bands red", "--bands is 'red'"),
        ("evaluate run few", "does not know the classes a, b"),
        ("export run --out new --format pickle", "Unknown format 'pickle'"),
        ("export run --out new --max-accuracy-drop -1", "0 to 100"),
        ("predict run few --max-unknown 101", "0 to 100"),
        ("demo --out few", "not empty"),
    ],
)
def test_a_mistake_gets_one_message_before_tensorflow_and_changes_nothing(
    command, workplace, line, message
):
    before = {path: path.stat().st_mtime_ns for path in workplace.rglob("*")}
    result = command(*line.split(), cwd=workplace, python=["-X", "importtime"])
    assert (result.returncode, result.stdout) == (2, "")
    assert re.search(message, result.stderr)
    assert result.stderr.count("Error: ") == 1
    assert "Traceback" not in result.stderr
    assert "tensorflow" not in imports(result)
    assert {path: path.stat().st_mtime_ns for path in workplace.rglob("*")} == before
