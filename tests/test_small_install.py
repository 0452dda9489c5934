"""`predict` and `map` in the small install, which `.ci/run` makes."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

READY = Path(__file__).parents[1] / "saved_models/ucmerced"


@pytest.mark.skipif("SCENEADAPT_TEST_SMALL" not in os.environ, reason="there is no small install")
def test_it_is_small_and_predicts_and_maps_and_says_what_it_lacks(scenes, geotiff, tmp_path):
    folder = Path(os.environ["SCENEADAPT_TEST_SMALL"])
    assert sum(path.lstat().st_size for path in folder.rglob("*")) < 700e6

    def run(*arguments):
        line = [folder / "bin/sceneadapt", *arguments]
        return subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)

    assert run("predict", READY, scenes / "town", "--out", "a.csv").returncode == 0
    assert len((tmp_path / "a.csv").read_text().splitlines()) == 61
    raster = geotiff(
        tmp_path / "a.tif", np.random.default_rng(0).integers(1, 255, (200, 200, 3), "uint8")
    )
    done = run("map", READY, raster, "--out", "m.tif", "--any-scale")
    assert done.returncode == 0, done.stderr
    assert "the small install leaves out" in run("export", READY, "--out", "serving").stderr
