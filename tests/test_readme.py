"""The README's examples, run as a user would type them."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pyogrio
import pytest
import rasterio
import shapely

ROOT = Path(__file__).parents[1]


def examples(page="README.md"):
    return re.findall(r"```(sh|python)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.fixture
def workplace(scenes, geotiff, tmp_path):
    """A folder that holds what the examples name."""
    for path in sorted(scenes.glob("*/*"))[::5]:
        (folder := tmp_path / "scenes" / path.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder)
    shutil.copytree(tmp_path / "scenes/river", tmp_path / "new_images")
    image = cv2.imread(str(next(scenes.glob("water/*"))))
    cv2.imwrite(str(tmp_path / "image.jpg"), image)
    fine = rasterio.Affine(0.5, 0, 500_000, 0, -0.5, 4_000_000)
    geotiff(tmp_path / "region.tif", np.tile(image[..., ::-1], (16, 16, 1)), transform=fine)
    (tmp_path / "saved_models").symlink_to(ROOT / "saved_models")
    return tmp_path


def run(kind, text, folder, **variables):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    line = (
        [sys.executable, "-c", text]
        if kind == "python"
        else ["bash", "-eo", "pipefail", "-c", text]
    )
    environment = os.environ | {"PATH": path} | variables
    return subprocess.check_output(line, cwd=folder, env=environment, text=True)


@pytest.mark.slow
def test_the_ready_model_s_examples_need_no_download(workplace):
    (text,) = [text for _, text in examples() if "saved_models/" in text]
    printed = run("sh", text, workplace, HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(workplace / "none"))
    assert printed.count("new_images/river_") == 12
    assert len(list(workplace.glob("attention/*.png"))) == 12
    assert (workplace / "land.preview.png").exists()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not on the PATH")
def test_the_readme_leads_from_a_folder_of_scenes_to_a_served_model(workplace, serving, fetch):
    fetch("adaptive")
    port, printed = None, []
    for kind, text in examples():
        if "pip install" in text or "saved_models/" in text or "--imagery" in text:
            continue  # These have tests of their own.
        if text.startswith("docker run"):
            configs = re.findall(r"_file=/models/(\S+)", text)
            assert [(workplace / "serving" / one).is_file() for one in configs] == [True, True]
            port = serving(workplace / "serving/scenes/1").server_port
        else:
            printed.append(
                run(kind, text.replace("localhost:8501", f"127.0.0.1:{port}"), workplace)
            )
    _, requests, python = printed
    assert (workplace / "labels.csv").read_text().count(".png,river,") >= 10
    assert json.loads(requests.splitlines()[-1])["predictions"][0]["label"] == "water"
    assert requests.count(".png,river,") == python.count("'river'") >= 10


@pytest.mark.slow
def test_the_tutorial_leads_from_real_polygons_to_a_map(real_data, fetch, tmp_path):
    fetch("adaptive")
    (tmp_path / "sentinel").symlink_to(real_data / "brandenburg")
    (tmp_path / "landuse.gpkg").symlink_to(real_data / "brandenburg/landuse.gpkg")
    district = shapely.to_wkb([shapely.box(334_000, 5_815_000, 337_000, 5_817_000)])
    pyogrio.raw.write(
        tmp_path / "district.geojson", district, [], [], crs="EPSG:32633", geometry_type="Polygon"
    )
    _, text = examples("docs/ground.md")[0]
    printed = run("sh", text.replace("--out runs/land", "--out runs/land --effort quick"), tmp_path)
    assert float(re.search(r"Accuracy ([\d.]+)%", printed)[1]) > 50
    areas = (tmp_path / "land.areas.csv").read_text().splitlines()[1:]
    assert sum(float(row.split(",")[-1]) for row in areas) == pytest.approx(6, rel=0.02)
    assert (tmp_path / "land.html").is_file()
