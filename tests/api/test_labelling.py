import csv
import shutil

import cv2
import numpy as np
import pyogrio
import pytest

import sceneadapt
from sceneadapt.evaluation.suggestions import most_useful

TINY = {"model": "adaptive-tiny", "effort": "quick", "progress": False}
ATTACK = '=<b>"reeds'


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def download(page, to):
    with page.expect_download() as started:
        page.get_by_role("button", name="Download").click()
    started.value.save_as(to)
    return to


def test_suggestions_stand_for_many_doubtful_images_and_differ_from_one_another():
    random = np.random.default_rng(0)
    clusters = np.repeat([0, 1, 2, 3], [50, 40, 60, 1])  # The third is sure, and the last is odd.
    vectors = np.eye(8)[clusters] + random.normal(0, 0.03, (151, 8))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    chosen = most_useful(vectors, np.array([0.9, 0.9, 0.05, 1])[clusters], 2)
    assert clusters[chosen].tolist() == [0, 1]


def test_suggest_leads_through_the_page_to_a_better_model(page, scenes, command, tmp_path):
    for path in scenes.glob("*/*_000[0-7].png"):
        if path.parent.name != "town":  # The first model lacks a class.
            (folder := tmp_path / "first" / path.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copy(path, folder)
    first = sceneadapt.train(tmp_path / "first", tmp_path / "a", **TINY)
    done = command("suggest", tmp_path / "a", scenes, "--out", tmp_path / "next", "--count", 40)
    assert done.returncode == 0, done.stderr
    suggested = rows(tmp_path / "next/suggested.csv")
    truth = [row["path"].split("/")[-2] for row in suggested]
    assert truth.count("town") >= 5
    assert not [
        row for row in suggested if row["path"][-8:-4] < "0008" and "town" not in row["path"]
    ]

    page.goto((tmp_path / "next/index.html").as_uri())
    for name in ("town", ATTACK):
        page.get_by_label("New class").fill(name)
        page.keyboard.press("Enter")
    page.locator("select").first.focus()
    for name in truth[:36]:
        page.keyboard.type(name)
        page.keyboard.press("Enter")
    page.keyboard.press("Delete")
    page.reload()
    assert page.inner_text("#count") == "37 of 40 confirmed"
    page.locator("figure").nth(37).hover()
    page.locator("select").nth(37).select_option(ATTACK)
    assert rows(download(page, tmp_path / "attack.csv"))[37]["label"] == f"'{ATTACK}"
    page.get_by_role("button", name="Confirm").nth(37).click()

    table = download(page, tmp_path / "labels.csv")
    assert [row["label"] for row in rows(table)[:36]] == truth[:36]
    with pytest.warns(sceneadapt.SceneAdaptWarning, match="3 model-labelled rows"):
        second = sceneadapt.train([tmp_path / "first", table], tmp_path / "b", **TINY)
    assert len(rows(tmp_path / "b/split.csv")) == 40 + 36
    tests = [[r for r in rows(tmp_path / f"{n}/split.csv") if r["split"] == "test"] for n in "ab"]
    assert tests[0] == tests[1]
    before, after = (one.predict(scenes) for one in (first, second))
    right = [np.mean([one.nearest in one.path for one in found]) for found in (before, after)]
    assert right[1] > right[0] + 0.1


def test_like_finds_images_of_the_same_kind_by_their_vectors(trained, scenes, tmp_path):
    from sceneadapt.data.synthetic import write_scenes

    write_scenes(tmp_path / "pool", per_class=10, size=32, seed=1)
    example = scenes / "town/town_0000.png"
    found = sceneadapt.suggest(trained(), tmp_path / "pool", tmp_path / "o", count=5, like=example)
    assert all("town" in path for path in found.paths)
    vectors = trained().embed([example, *found.paths])
    assert vectors.dtype == np.float32
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
    assert (np.diff(vectors @ vectors[0]) < 1e-3).all()


def test_a_raster_s_tiles_are_suggested_and_come_back_as_labels(
    page, run, scenes, geotiff, tmp_path
):
    tiles = [cv2.imread(str(path))[..., ::-1] for path in sorted(scenes.glob("*/*"))[::10]]
    values = np.reshape(tiles, (6, 6, 32, 32, 3)).swapaxes(1, 2).reshape(192, 192, 3)[5:]
    ground = geotiff(tmp_path / "ground.tif", values)
    found = sceneadapt.suggest(run, ground, tmp_path / "next", count=6, progress=False)
    assert pyogrio.read_info(tmp_path / "next/suggested.gpkg")["features"] == 6
    page.goto((tmp_path / "next/index.html").as_uri())
    for _ in range(4):
        page.keyboard.press("Enter")
    table = download(page, tmp_path / "labels.csv")
    again = sceneadapt.evaluate(run, table, imagery=ground, split="all", progress=False)
    assert (again.images, again.accuracy) == (4, 1)
    assert sorted(again.predictions.novelties) == pytest.approx(
        sorted(found.novelties[:4]), abs=1e-3
    )


def test_an_audit_finds_planted_faults_and_its_page_corrects_them(page, scenes, fetch, tmp_path):
    fetch("adaptive")
    data = shutil.copytree(scenes, tmp_path / "data")
    for number in range(6):
        (data / f"water/water_{number:04}.png").rename(data / f"town/planted_{number}.png")
    shutil.copy(data / "river/river_0000.png", data / "river/again.png")
    stripes = np.tile([[[255, 0, 255]], [[0, 255, 0]]], (16, 32, 1)).astype("uint8")
    cv2.imwrite(str(data / "forest/stripes.png"), stripes)
    found = sceneadapt.audit(data, tmp_path / "audit", progress=False)
    listed = rows(tmp_path / "audit/suspects.csv")
    assert (list(listed[0]), len(listed)) == (["path", "label", "suggested", "score"], 362)
    planted = [row["suggested"] for row in listed[:7] if "/planted_" in row["path"]]
    assert len(planted) == 6
    assert planted.count("water") >= 5
    assert [len(same) for same in found.copies] == [2]
    assert found.outliers[0].endswith("stripes.png")

    page.goto(found.page.as_uri())
    for card in page.locator("figure", has_text="town, but looks like water").all()[:5]:
        card.get_by_role("button", name="Confirm").click()
    page.locator("figure", has_text="stripes").locator("select").press("Delete")
    table = download(page, tmp_path / "labels.csv")
    counts = sceneadapt.describe_data([data, table], progress=False).classes
    assert (counts["water"], counts["town"], counts["forest"]) == (59, 61, 60)
