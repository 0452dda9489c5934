import contextlib
import errno
import itertools
import random
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import sceneadapt
from sceneadapt.data.reader import read_image
from sceneadapt.errors import OutputError, TrainingError
from sceneadapt.storage.run_folder import RunFolder, read_history
from sceneadapt.training.checkpoints import Checkpoint
from sceneadapt.training.train_step import Trainer

# Dropout, two learning rates and a best round: all that a careless resume would lose.
SETTINGS = {
    "model": "alexnet",
    "width": 0.05,
    "batch_norm": True,
    "steps": 12,
    "validate_every": 4,
    "keep_best": True,
    "learning_rate": [3e-3, 1e-3],
    "progress": False,
}


def contents(run):
    return {name: (run / name).read_bytes() for name in ("model/model.json", "history.csv")}


def train(scenes, out, **changes):
    return sceneadapt.train(scenes, out, **SETTINGS | changes)


@pytest.fixture(scope="module")
def unbroken(scenes, tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken")
    train(scenes, out)
    return out


@pytest.fixture
def steps(monkeypatch):
    """Counts steps in `done`, stops at `stop_at`, and has a checkpoint written after each."""

    class Steps:
        done, stop_at = 0, None

    step = Trainer.step

    def counted(*arguments):
        if Steps.done == Steps.stop_at:
            Steps.stop_at = None
            raise KeyboardInterrupt
        Steps.done += 1
        return step(*arguments)

    monkeypatch.setattr(Trainer, "step", counted)
    monkeypatch.setattr("sceneadapt.training.loop._STEPS_AHEAD", 1)
    monkeypatch.setattr(Checkpoint, "due", lambda *_: True)
    return Steps


@pytest.fixture
def stopped(scenes, steps, tmp_path):
    """A copy of the scenes, and a run on it that was stopped in the middle of a round."""
    data, out = shutil.copytree(scenes, tmp_path / "scenes"), tmp_path / "run"
    steps.stop_at = 6
    with pytest.raises(KeyboardInterrupt):
        train(data, out)
    return data, out


def test_a_stopped_run_repeats_no_step_and_ends_as_an_unbroken_one(unbroken, stopped, steps):
    data, out = stopped
    steps.stop_at = 17
    with pytest.raises(KeyboardInterrupt):
        train(data, out, overwrite=True)
    train(data.rename(data.with_name("moved")), out)
    assert steps.done == 24
    assert contents(out) == contents(unbroken)
    assert not (out / "checkpoints").exists()
    curve = EventAccumulator(str(out / "tensorboard/alexnet at 0.003")).Reload().Scalars("loss")
    assert [point.step for point in curve] == [4, 8, 12]


def test_a_stopped_frozen_pass_reads_only_the_rest(unbroken, scenes, tmp_path, monkeypatch):
    reads = itertools.count(1)

    def read(*arguments):
        if next(reads) == 250:  # Among the 72 validation images, after the 216 for training.
            raise KeyboardInterrupt
        return read_image(*arguments)

    monkeypatch.setattr("sceneadapt.training.frozen_pass.read_image", read)
    with pytest.raises(KeyboardInterrupt):
        train(scenes, tmp_path)
    before = next(reads)
    train(scenes, tmp_path)
    assert next(reads) - before <= 73
    assert contents(tmp_path) == contents(unbroken)


def test_changed_data_and_settings_are_named_and_nothing_is_lost(stopped, picture):
    data, out = stopped
    kept = {path: path.read_bytes() for path in out.glob("checkpoints/*.*")}
    with pytest.raises(OutputError, match="batch_size was 32 and is now 16"):
        train(data, out, batch_size=16)
    edited, removed, *_ = sorted((data / "town").iterdir())
    picture(edited, 32, 32)
    removed.unlink()
    with pytest.raises(OutputError, match=f"(?s)gone: {removed}.*changed: {edited}"):
        train(data, out)
    assert len(kept) == 2
    assert {path: path.read_bytes() for path in kept} == kept
    assert len(train(data, out, overwrite=True, effort="quick").classes) == 6


def test_a_full_disk_keeps_the_last_checkpoint(unbroken, stopped, steps, monkeypatch):
    data, out = stopped

    def half(path, content):
        with path.open("wb") as file:
            file.write(content[:100])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OutputError, match=r"No space.*carries on"):
        patch.setattr(Path, "write_bytes", half)
        train(data, out)
    train(data, out)
    assert steps.done == 25
    assert contents(out) == contents(unbroken)


def test_a_disk_that_fills_as_the_model_is_written_gives_one_message(command, scenes, tmp_path):
    line = "train", scenes, "--out", tmp_path, "--model", "adaptive-tiny", "--effort", "quick"
    done = command(
        *line, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, [70_000] * 2)
    )
    assert done.returncode == 2
    assert done.stderr.splitlines()[-1].startswith(f"Error: Cannot write in {tmp_path}: File too")
    assert not list(tmp_path.glob("[!.]*"))


def test_what_the_user_adds_to_an_unfinished_run_is_kept(stopped):
    data, out = stopped
    (out / "complexity").mkdir()
    (out / "complexity/human.csv").write_text("mine")
    (out / "recipe.yaml").write_text("mine too")
    with pytest.warns(sceneadapt.SceneAdaptWarning, match="your-recipe.yaml"):
        train(data, out)
    assert (out / "complexity/human.csv").read_text() == "mine"
    assert (out / "your-recipe.yaml").read_text() == "mine too"


def test_a_resume_in_another_precision_says_so(stopped, monkeypatch):
    monkeypatch.setattr("sceneadapt.training.train_step.choose_precision", lambda *_: "bfloat16")
    with pytest.warns(sceneadapt.SceneAdaptWarning, match="began in float32 on 1 cpu"):
        train(*stopped)


def test_a_damaged_checkpoint_is_named(stopped):
    data, out = stopped
    (checkpoint,) = out.glob("checkpoints/*.safetensors")
    checkpoint.write_bytes(checkpoint.read_bytes()[:-9])
    with pytest.raises(TrainingError, match=f"{checkpoint} is damaged"):
        train(data, out)


def test_a_kill_between_any_two_renames_leaves_a_run_that_ends_well(
    unbroken, run, scenes, tmp_path, monkeypatch
):
    class Finished(Exception):
        """Ends a run whose results were copied, and not trained again."""

    begun = RunFolder.begun

    @contextlib.contextmanager
    def copying(folder, *arguments):
        with begun(folder, *arguments):
            shutil.copytree(unbroken, folder.draft, dirs_exist_ok=True)
            folder.finish()
        raise Finished
        yield

    monkeypatch.setattr(RunFolder, "begun", copying)
    rename = Path.rename
    for allowed in itertools.count():
        out = shutil.copytree(run, tmp_path / str(allowed))
        left = iter(range(allowed))

        def dying(*paths, left=left):
            if next(left, None) is None:
                raise SystemExit
            return rename(*paths)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "rename", dying)
            try:
                train(scenes, out, overwrite=True)
            except Finished:
                break
            except SystemExit:
                pass
        with contextlib.suppress(Finished):
            train(scenes, out, overwrite=True)
        assert contents(out) == contents(unbroken)
        assert {p.name for p in out.glob("[!.]*")} == {p.name for p in unbroken.glob("[!.]*")}
    assert allowed > 15


def test_a_second_process_is_turned_away(command, scenes, tmp_path):
    with RunFolder(tmp_path).locked():
        done = command("train", scenes, "--out", tmp_path, "--model", "adaptive-tiny")
    assert done.returncode == 2
    assert "Another process is training" in done.stderr
    assert not list(tmp_path.glob("[!.]*"))


def test_the_user_s_own_checkpoints_folder_is_never_taken(unbroken, scenes, tmp_path):
    out = shutil.copytree(unbroken, tmp_path / "run")
    (out / "checkpoints").mkdir()
    with pytest.raises(OutputError, match="Training did not make"):
        train(scenes, out, overwrite=True)


def test_reuse_takes_only_the_same_finished_run(unbroken, scenes, steps):
    assert train(scenes, unbroken, reuse=True).path == unbroken / "model"
    with pytest.raises(OutputError, match="steps was 12 and is now 16"):
        train(scenes, unbroken, reuse=True, steps=16)
    assert steps.done == 0


def test_a_loss_that_stops_being_finite_leaves_the_last_good_weights(scenes, tmp_path, monkeypatch):
    settings = {"model": "single-tiny", "steps": 90, "validate_every": 30, "learning_rate": 3e-3}
    monkeypatch.setattr(
        "sceneadapt.spec.schedule.Schedule.share", lambda _, step: 1 if step < 70 else 1e38
    )
    with pytest.raises(TrainingError, match=r"finite at step 7\d.*last-good"):
        sceneadapt.train(scenes, tmp_path, progress=False, **settings)
    kept = sceneadapt.load(tmp_path / "last-good")
    assert [row["step"] for row in read_history(kept.path)] == [30, 60]
    sound = sceneadapt.train(scenes, tmp_path, progress=False, **settings | {"steps": 60})
    assert kept.folder.card.files == sound.folder.card.files


@pytest.mark.slow
def test_real_signals_at_random_moments_change_nothing(scenes, tmp_path):
    line = [sys.executable, "-m", "sceneadapt", "train", scenes, "--model", "adaptive-tiny"]
    line += ["--epochs", "30", "--out"]
    sceneadapt.train(scenes, tmp_path / "whole", model="adaptive-tiny", epochs=30, progress=False)
    out, moments = tmp_path / "broken", random.Random(0)
    checkpoint = out / "checkpoints/adaptive-tiny at 0.002.safetensors"

    def stamp():
        return checkpoint.exists() and checkpoint.stat().st_mtime_ns

    for sent in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT):
        before = stamp()
        with subprocess.Popen(
            [*line, out],
            stderr=subprocess.PIPE,
            text=True,
            # A shell that runs the tests in the background has turned Ctrl-C off.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            while stamp() == before and process.poll() is None:
                time.sleep(0.005)
            time.sleep(moments.uniform(0, 0.1))
            process.send_signal(sent)
            said = process.stderr.read()
        assert process.returncode in (-sent, 128 + sent), said
        assert "Traceback" not in said
        assert ("The same command carries on" in said) == (sent != signal.SIGKILL)
    done = subprocess.run([*line, out], capture_output=True, text=True, check=True)
    assert "Resuming" in done.stderr
    assert contents(out) == contents(tmp_path / "whole")
