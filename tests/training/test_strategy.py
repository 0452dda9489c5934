import json
import os
import socket
import subprocess
import sys
import time

import numpy as np
import pytest

import sceneadapt
from sceneadapt.storage.run_folder import read_history

TWO_DEVICES = """
import json, sys
import tensorflow as tf
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
import sceneadapt
from sceneadapt.training.strategy import get_distribution
assert get_distribution("cpu").replicas == 2
for out, settings in json.loads(sys.argv[2]).items():
    sceneadapt.train(sys.argv[1], out, **settings)
"""


def test_two_devices_learn_what_one_does(scenes, tmp_path):
    short = {"model": "adaptive-tiny", "steps": 12, "validate_every": 4, "progress": False}
    runs = {
        "adam": short | {"batch_size": 16},
        "sgd": short | {"batch_size": 16, "optimizer": "sgd"},
        "half": short | {"steps": 4, "precision": "float16", "batch_size": 4},
    }
    line = [sys.executable, "-c", TWO_DEVICES, scenes, json.dumps(runs)]
    subprocess.run(line, cwd=tmp_path, check=True)
    for name, settings in runs.items():
        one = read_history(sceneadapt.train(scenes, tmp_path / f"one-{name}", **settings).path)
        two = read_history(tmp_path / name / "model")
        for column in ("loss", "validation_loss"):
            wanted = [row[column] for row in one]
            assert [row[column] for row in two] == pytest.approx(wanted, rel=0.02)


@pytest.fixture
def workers(scenes):
    """Return a function that starts a command on each of two loopback workers."""
    started = []

    def start(*arguments):
        with (
            socket.create_server(("127.0.0.1", 0)) as first,
            socket.create_server(("127.0.0.1", 0)) as second,
        ):
            cluster = {"worker": [f"127.0.0.1:{one.getsockname()[1]}" for one in (first, second)]}
        for index, own in enumerate(arguments):
            config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            started.append(
                subprocess.Popen(
                    [sys.executable, "-m", "sceneadapt", "train", scenes, *own],
                    env=os.environ | {"TF_CONFIG": config},
                    stderr=subprocess.PIPE,
                    text=True,
                )
            )
        return started[-2:]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def ends(processes):
    return [(one.communicate(timeout=200)[1], one.returncode) for one in processes]


def test_two_workers_share_the_images_and_resume_after_one_is_killed(
    workers, trained, scenes, tmp_path
):
    def start(name):
        common = ["--model", "adaptive-tiny", "--epochs", "12", "--out"]
        return workers([*common, tmp_path / name], [*common, tmp_path / "other"])

    for said, status in ends(start("whole")):
        assert status == 0, said
        assert "108/108" in said  # Half of the 216 training images.
    one, two = (
        sceneadapt.evaluate(model, scenes, early_exit=False, progress=False).accuracy
        for model in (trained(), tmp_path / "whole")
    )
    assert two > one - 0.05

    chief, other = start("broken")
    while not any(tmp_path.glob("broken/checkpoints/*.safetensors")) and chief.poll() is None:
        time.sleep(0.01)
    other.kill()
    ((said, status),) = ends([chief])
    assert status == 2, said
    assert "Start them all again" in said
    (said, status), (_, other_status) = ends(start("broken"))
    assert status == other_status == 0, said
    assert "Resuming" in said
    whole, broken = (sceneadapt.predict(tmp_path / name, scenes) for name in ("whole", "broken"))
    np.testing.assert_array_equal(broken.probabilities, whole.probabilities)
    assert not (tmp_path / "other").exists()


def test_workers_with_different_settings_are_refused(workers, tmp_path):
    common = ["--model", "adaptive-tiny", "--out", tmp_path]
    (first, status), (second, _) = ends(workers(common, [*common, "--epochs", "3"]))
    assert status == 2
    assert "Not every worker has the chief's" in first
    assert "epochs was 47 and is now 3" in second


@pytest.mark.parametrize(
    "config",
    ["{", '{"task": {"type": "worker", "index": 1}}', '{"cluster": {"worker": ["a:1", "b:1"]}}'],
)
def test_a_tf_config_that_names_no_worker_is_refused(config, scenes, tmp_path, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", config)
    with pytest.raises(sceneadapt.SceneAdaptError, match="TF_CONFIG is"):
        sceneadapt.train(scenes, tmp_path, model="adaptive-tiny")
