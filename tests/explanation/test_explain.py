import csv
import shutil

import cv2
import numpy as np
import pytest

import sceneadapt
from sceneadapt.errors import ImageError, SettingError


@pytest.fixture(scope="module")
def paths(scenes):
    return [str(path) for path in sorted(scenes.glob("*/*_000[0-2].png"))]


@pytest.mark.parametrize(
    ("kind", "method", "used"),
    [
        ("single-tiny", None, "cam"),
        ("routed-tiny", None, "grad-cam"),
        ("adaptive-tiny", None, "grad-cam"),
        ("adaptive-tiny", "GradCAM++", "grad-cam++"),
        ("single-tiny", "score-cam", "score-cam"),
    ],
)
def test_maps_are_for_the_answer_that_predict_gives(trained, paths, kind, method, used):
    paths = paths[::5] if used == "score-cam" else paths
    found, answers = (
        sceneadapt.explain(trained(kind), paths, method=method, progress=False),
        trained(kind).predict(paths),
    )
    assert [(one.label, one.exit, one.method) for one in found] == [
        (*pair, used) for pair in zip(answers.labels, answers.exits, strict=True)
    ]
    assert all(min(one.map.shape) >= 7 and np.isfinite(one.map).all() for one in found)
    assert np.mean([one.map.max() > 0 for one in found]) > 0.7


def test_a_glance_s_answer_says_that_its_map_is_from_the_fullest_look(trained, paths):
    glanced = sceneadapt.explain(
        trained(), paths[0], max_accuracy_drop=100, max_unknown=0, progress=False
    )[0]
    assert (glanced.exit, glanced.source) == (
        "low",
        "stage3 of the high exit with the image enlarged to 56 px, the fullest look at that class",
    )
    named = sceneadapt.explain(trained(), paths[0], exit="low", progress=False)[0]
    assert (named.exit, named.source, named.map.shape) == ("low", "stage1 of the low exit", (8, 8))


def test_cam_is_refused_where_it_does_not_hold(trained, paths):
    with pytest.raises(SettingError, match=r"hidden layer\. Use --method grad-cam"):
        sceneadapt.explain(trained("routed-tiny"), paths, method="cam")


def test_files_keep_each_image_s_size_and_names_do_not_collide(trained, paths, picture, tmp_path):
    picture(tmp_path / "a/x.png", 90, 120)
    shutil.copy(paths[0], tmp_path / "X.png")
    (tmp_path / "bad.png").touch()
    given = [tmp_path / name for name in ("a/x.png", "bad.png", "X.png")]
    with pytest.raises(ImageError, match=r"bad\.png"):
        sceneadapt.explain(
            trained("single-tiny"), given, tmp_path / "out", top=3, occlude=True, progress=False
        )
    with (tmp_path / "out/explanations.csv").open() as file:
        assert [row["overlay"] for row in csv.DictReader(file)] == ["x.png", "X-2.png"]
    assert cv2.imread(str(tmp_path / "out/x.png")).shape == (90, 120, 3)
    assert cv2.imread(str(tmp_path / "out/x.top.png")).shape == (90, 4 * 120 + 3 * 4, 3)
    assert len(cv2.imread(str(tmp_path / "out/X-2.occluded.png"))) >= 2 * 32
    assert np.load(tmp_path / "out/x.npy").shape == (3, 7, 7)


def test_hiding_the_river_matters_more_than_hiding_a_random_fifth(trained, scenes):
    falls = sceneadapt.faithfulness(trained("single-tiny"), scenes / "river", progress=False)
    assert falls["images"] == 60
    assert falls["hottest"] > falls["random"] + 2 * falls["standard_error"]


def test_regions_are_counted_by_class_and_by_level(trained, scenes):
    counts = sceneadapt.count_regions(trained("routed-tiny"), scenes, progress=False)
    both = [counts["classes"][name]["mean_regions"] for name in ("town", "village")]
    assert counts["levels"]["high"]["images"] == 120
    assert counts["levels"]["high"]["mean_regions"] == pytest.approx(np.mean(both))
