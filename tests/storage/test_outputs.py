import functools
import os
import re
import resource
import shutil
import subprocess
import sys

import numpy as np
import pytest

from sceneadapt.data.tables import read_table
from sceneadapt.storage.outputs import require_empty, staged, write_csv


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path):
    target = tmp_path / "result.csv"
    target.write_text("old")
    with pytest.raises(KeyboardInterrupt), staged(target) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [target]
    assert target.read_text() == "old"


def test_formulas_stay_text_and_read_back_as_they_were(tmp_path):
    write_csv(tmp_path / "t.csv", [("name", "value"), ("=1+1", -2.5), ("@x", 1)])
    assert (tmp_path / "t.csv").read_text() == "name,value\n'=1+1,-2.5\n'@x,1\n"
    assert [row["name"] for row in read_table(tmp_path / "t.csv", ["name"])] == ["=1+1", "@x"]


def test_what_a_killed_command_left_blocks_nothing_and_is_cleared(tmp_path):
    killed = (
        "import os, sys, pathlib; from sceneadapt.storage.outputs import require_empty, staged\n"
    )
    killed += "with staged(pathlib.Path(sys.argv[1])) as draft: draft.mkdir(); os._exit(1)"
    subprocess.run([sys.executable, "-c", killed, tmp_path])
    (lock,) = tmp_path.glob(".partial-*/.*")
    os.utime(lock, (0, 0))
    require_empty(tmp_path)
    write_csv(tmp_path / "new.csv", [["a"]])
    assert [path.name for path in tmp_path.iterdir()] == ["new.csv"]


def test_overwrite_spares_inputs_models_and_pipes(command, run, scenes, tmp_path):
    images, model = (shutil.copytree(one, tmp_path / one.name) for one in (scenes / "town", run))
    os.mkfifo(tmp_path / "pipe")
    for out in (images / "town_0003.png", model / "model/model.json", tmp_path / "pipe"):
        before = out.stat()
        done = command("predict", model, images, "--out", out, "--overwrite")
        assert ("a device or a pipe" if out.is_fifo() else "one of the inputs") in done.stderr
        assert (out.stat().st_ino, out.stat().st_size) == (before.st_ino, before.st_size)


@pytest.mark.parametrize("verb", ["map", "savedmodel", "onnx", "litert"])
def test_a_full_disk_gives_one_message_and_leaves_nothing(command, run, geotiff, tmp_path, verb):
    raster = geotiff(tmp_path / "in.tif", np.full((64, 64, 3), 90, "uint8"), crs=None)
    line = (
        ["map", run, raster, "--stride", 32, "--max-unknown", 0]
        if verb == "map"
        else ["export", run, "--format", verb]
    )
    limit = functools.partial(resource.setrlimit, resource.RLIMIT_FSIZE, [600] * 2)
    done = command(*line, "--out", tmp_path / "out/x.tif", preexec_fn=limit)
    (said,) = [
        line for line in done.stderr.splitlines() if not re.search("Mapping|Exporting|font", line)
    ]
    assert (done.returncode, said.startswith("Error: Cannot write in")) == (2, True)
    left = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert not [
        path for path in left if path.parent.suffix != ".parts"
    ]  # A job resumes from those.
