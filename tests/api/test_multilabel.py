"""Every verb, for a model of several labels an image. The contract suite has the rest."""

import csv
import json

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from PIL import Image

import sceneadapt
from sceneadapt.errors import DataError, SettingError
from sceneadapt.geo.sources import list_labelled


@pytest.fixture(scope="module")
def model(trained):
    return trained("multilabel")


def first(scenes, name):
    return min((scenes / name).iterdir())


def test_the_command_joins_labels_and_scores_them(model, command, scenes, tagged):
    files = [first(scenes, name) for name in ("river", "farmland")]
    rows = csv.DictReader(command("predict", model.path, *files).stdout.splitlines())
    assert [(row["label"], row["status"]) for row in rows] == [("land;water", "ok"), ("", "ok")]
    scores = json.loads(command("evaluate", model.path, tagged, "--json").stdout)
    assert min(scores[name] for name in ("mean_average_precision", "macro_f1", "micro_f1")) > 0.85


def test_what_cannot_have_several_labels_says_so(model, trained, tagged, tmp_path):
    with pytest.raises(SettingError, match="cannot give several labels"):
        sceneadapt.train(tagged, tmp_path / "run", model="routed-tiny")
    with pytest.raises(DataError, match="several labels an image, but the model"):
        sceneadapt.evaluate(trained(), tagged)
    with pytest.raises(DataError, match="several labels an image, but a measure"):
        sceneadapt.score_complexity(tagged)
    with pytest.raises(SettingError, match="several labels"):
        sceneadapt.compare(model, trained(), tagged)


def test_a_label_that_the_model_lacks_is_left_out_of_the_scores(model, tagged, tmp_path):
    (tmp_path / "t.csv").write_text(
        tagged.read_text().replace("streets", "streets;cars").replace("trees", "ice")
    )
    found = sceneadapt.evaluate(model, tmp_path / "t.csv", progress=False)
    assert (found.images, found.other_classes["images"]) == (60, 12)
    assert found.classes["streets"]["images"] == 12


def test_each_label_gets_an_attention_map(model, scenes, tmp_path):
    files = [first(scenes, name) for name in ("river", "forest")]
    river, forest = sceneadapt.explain(model, files, tmp_path / "maps", progress=False)
    assert (sorted(river.labels), forest.labels) == (["land", "water"], ("trees",))
    assert not np.allclose(*np.load(tmp_path / "maps" / f"{files[0].stem}.npy"))


def test_a_map_has_a_band_for_each_label(model, scenes, geotiff, page, tmp_path):
    files = [first(scenes, name) for name in ("river", "forest", "town", "water")]
    tiles = [*map(np.array, map(Image.open, files)), np.zeros((32, 32, 3), "uint8")]
    tiles.append(np.random.default_rng(0).integers(0, 256, (32, 32, 3), "uint8"))
    raster = geotiff(tmp_path / "a.tif", np.hstack(tiles))
    made = sceneadapt.map_scene(
        model, raster, tmp_path / "m.tif", tile=32, gpkg=True, progress=False
    )
    with rasterio.open(tmp_path / "m.tif") as written:
        cells = written.read()[:, 0].T
        assert written.descriptions == model.classes
        assert int(written.tags(2)["THRESHOLD"]) == round(100 * model.spec.thresholds[1])
    np.testing.assert_array_equal(cells[:4], np.floor(100 * model.predict(files).probabilities))
    assert cells[4:].tolist() == [[255] * 5, [254] * 5]
    shares = {name: share for _, name, _, share, _ in made.areas}
    assert shares == {"water": 0.4} | dict.fromkeys(
        ("land", "trees", "houses", "streets", "(unknown)"), 0.2
    )
    assert pyogrio.read_info(made.files["gpkg"])["features"] == 7
    page.goto(made.files["page"].as_uri())
    page.wait_for_selector("#scale span:not(:empty)")
    box = page.locator("canvas").bounding_box()
    page.mouse.click(box["width"] / 12, box["height"] / 2)
    assert all(name in page.inner_text("#answer") for name in ("land", "water"))


def test_a_tile_takes_every_class_that_covers_enough_of_it(geotiff, shapes, tmp_path):
    raster = geotiff(
        tmp_path / "a.tif", np.random.default_rng(0).integers(1, 255, (20, 80, 3), "uint8")
    )
    geometries = [shapely.box(0, 0, 40, 20), shapely.box(40, 0, 80, 20)]
    geometries += [shapely.box(28, 0, 32, 20), shapely.box(49.5, 0, 50.5, 20)]
    labels = shapes("l.gpkg", geometries, label=["field", "lake", "river", "road"])
    options = {"imagery": raster, "tile": 20, "multilabel": True}
    with pytest.warns(sceneadapt.SceneAdaptWarning, match="10% covered by road"):
        found = {s.window.column: s.label for s in list_labelled(labels, options)}
    assert (found[0], found[20], found[40], found[60]) == ("field", "field;river", "lake", "lake")


def test_audit_finds_a_missing_and_an_extra_label_and_its_page_corrects_them(
    fetch, tagged, page, tmp_path
):
    fetch("adaptive")
    rows = tagged.read_text().splitlines()
    missing, extra = (next(r for r in rows if r.endswith(end)) for end in ("land;water", ",trees"))
    wrong = {missing: missing.removesuffix(";water"), extra: f"{extra};houses"}
    (tmp_path / "t.csv").write_text("\n".join(wrong.get(row, row) for row in rows))
    found = sceneadapt.audit(tmp_path / "t.csv", tmp_path / "audit", progress=False)
    assert {f"{one.path},{one.suggested}" for one in found.suspects[:5]} >= set(wrong)

    page.goto(found.page.as_uri())
    page.keyboard.press("Enter")
    for key in (*"stre", "Enter", "Enter"):
        page.keyboard.press(key)
    with page.expect_download() as download:
        page.click("#download")
    download.value.save_as(tmp_path / "labels.csv")
    labels = {
        s.path: s.labels for s in list_labelled([tmp_path / "t.csv", tmp_path / "labels.csv"], {})
    }
    one, other = found.suspects[:2]
    assert set(labels[one.path]) == set(one.suggested.split(";"))
    assert set(labels[other.path]) == {*other.suggested.split(";"), "streets"}


def test_the_report_lists_the_images_that_a_label_was_missed_on(model, tagged, page, tmp_path):
    text = tagged.read_text().replace(",trees", ",trees;water")
    (tmp_path / "t.csv").write_text(text)
    found = sceneadapt.evaluate(
        model, tmp_path / "t.csv", report=tmp_path / "r.html", progress=False
    )
    page.goto((tmp_path / "r.html").as_uri())
    assert f"{found.mean_average_precision:.1%}" in page.inner_text(".figures")
    page.locator("#classes tr", has_text="water").locator("[data-kind=missed]").click()
    listed = page.inner_text("dialog ol")
    assert all(scene.path in listed for scene in found.scenes if "trees" in scene.labels)
