import csv
import itertools
import shutil

import matplotlib
import numpy as np
import pytest
import shapely
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import sceneadapt
from sceneadapt.evaluation.budgets import Tradeoff
from sceneadapt.reports.charts import cost_curve
from sceneadapt.storage.run_folder import read_history

ATTACK = "<img src=x onerror=boom()> $\\x$ \"{{ 1 }}'"


def test_the_report_sorts_fits_a_phone_and_keeps_names_as_text(page, scenes, tmp_path):
    data = shutil.copytree(scenes, tmp_path / "data")
    (data / "village").rename(data / ATTACK)
    for number, path in enumerate(sorted((data / "water").iterdir())[:15]):  # Sure mistakes.
        path.rename(data / ATTACK / f"<script>boom({number}).png")
    model = sceneadapt.train(
        data, tmp_path / "run", model="adaptive-tiny", epochs=2, progress=False
    )
    scores = sceneadapt.evaluate(
        model, data, split="all", report=tmp_path / "r.html", explain_mistakes=True, progress=False
    )
    page.set_viewport_size({"width": 380, "height": 700})
    page.goto((tmp_path / "r.html").as_uri())

    assert f"{scores.accuracy:.1%}" in page.inner_text(".figures")
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.locator("img.chart").count() == 4
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    assert "<script>boom(" in page.inner_text("#mistakes")
    assert page.locator("#mistakes img").count() == 2 * min(24, (~scores.right).sum())
    cells = page.locator("#matrix td").all_inner_texts()
    assert [int(cell or 0) for cell in cells] == scores.confusion.ravel().tolist()
    names = page.locator("#classes td:first-child")
    page.get_by_role("button", name="Images").click()
    assert names.first.inner_text() == "water"
    page.get_by_role("button", name="Images").click()
    assert names.first.inner_text() == ATTACK


def test_a_run_holds_a_report_and_tensorboard_logs_of_its_history(trained, run):
    assert "72 images (validation split)" in (run / "report.html").read_text()
    events = (
        EventAccumulator(str(run / "tensorboard/adaptive-tiny at 0.002"))
        .Reload()
        .Scalars("validation_loss")
    )
    history = read_history(trained().path)
    assert len(history) == 12
    assert [(one.step, one.value) for one in events] == [
        (row["step"], pytest.approx(row["validation_loss"])) for row in history
    ]


LONG = "agricultural land with significant areas of natural vegetation, "


@pytest.fixture(scope="module")
def crowded(scenes, tmp_path_factory):
    """A model of 36 classes that it cannot tell apart, some with long or Chinese names."""
    folder = tmp_path_factory.mktemp("crowded")
    names = [LONG + "north", LONG + "south", "密集住宅区", *(f"class {n}" for n in range(33))]
    rows = [f'{path},"{names[n // 10]}"' for n, path in enumerate(sorted(scenes.glob("*/*")))]
    (folder / "t.csv").write_text("\n".join(["path,label", *rows]), encoding="utf-8")
    settings = {"model": "adaptive-tiny", "effort": "quick", "progress": False}
    model = sceneadapt.train(folder / "t.csv", folder / "my-run", **settings)
    scores = sceneadapt.evaluate(
        model,
        folder / "t.csv",
        split="all",
        max_unknown=1,
        report=folder / "r.html",
        progress=False,
    )
    return scores, folder / "r.html"


def test_the_report_says_what_it_shows_and_what_its_words_mean(page, crowded):
    page.goto(crowded[1].as_uri())
    assert page.inner_text("h1") == "Evaluation of my-run"
    assert all(
        one in page.inner_text("#subject") for one in ("t.csv", "Early exit is off", "1% of")
    )
    meanings = "beyond chance", "never missed or wrongly given", "An exit is a place"
    assert all(one in page.inner_text("main") for one in meanings)


def test_a_cell_leads_to_all_of_its_images_and_the_mistakes_to_the_rest(page, crowded):
    scores, path = crowded
    page.goto(path.as_uri())
    wrong = int((~scores.right).sum())
    true, said = np.argwhere(scores.confusion * (1 - np.eye(36)) > 1)[0]
    page.click(f'#matrix [data-class="{true}"][data-answer="{said}"]')
    rows = (scores.truth == true) & (scores.predictions.nearest_indices == said)
    with page.expect_download() as download:
        page.click("#save")
    listed = [row["path"] for row in csv.DictReader(download.value.path().read_text().splitlines())]
    assert sorted(listed) == sorted(scores.predictions[rows].paths)
    assert all(one in page.inner_text("dialog") for one in listed)
    page.keyboard.press("Escape")
    page.get_by_role("button", name=f"List all {wrong}").click()
    assert page.locator("dialog li").count() == wrong > 24


def test_names_stay_whole_upright_and_in_sight_on_a_phone_and_on_paper(page, crowded):
    page.set_viewport_size({"width": 380, "height": 700})
    page.goto(crowded[1].as_uri())
    page.evaluate("document.querySelectorAll('.scroll').forEach(one => one.scrollLeft = 9999)")
    for name in ("#classes td", "#matrix tbody th"):
        box = page.locator(name).first.bounding_box()
        assert 0 <= box["x"] < box["x"] + box["width"] < 250
    clipped = """all => all.filter(e => Math.max(e.scrollWidth - e.clientWidth,
        e.scrollHeight - e.clientHeight) > 4).length"""
    assert not page.locator("#matrix th span").evaluate_all(clipped)
    heading = page.locator("#matrix thead span", has_text="密集")
    assert heading.evaluate("one => getComputedStyle(one).transform") == "none"
    page.set_viewport_size({"width": 680, "height": 900})
    page.emulate_media(media="print")
    ends = page.locator("table").evaluate_all(
        "all => all.map(e => e.getBoundingClientRect().right)"
    )
    assert max(ends) <= 680


def test_classes_without_images_are_named_and_not_ranked(page, trained, scenes, tmp_path):
    rows = [f"{path},water" for path in (scenes / "water").iterdir()]
    rows.append(f"{min((scenes / 'town').iterdir())},water")
    (tmp_path / "t.csv").write_text("\n".join(["path,label", *rows]))
    options = {"split": "all", "report": tmp_path / "r.html", "progress": False}
    assert sceneadapt.evaluate(trained(), tmp_path / "t.csv", **options).macro_f1 > 0.9
    page.goto((tmp_path / "r.html").as_uri())
    assert page.locator("#classes td:first-child").all_inner_texts() == ["water"]
    assert "town" in page.inner_text("#absent")
    assert "Kappa" not in page.inner_text(".figures")


def test_the_cost_chart_stops_at_100_percent_and_prints_no_label_over_another(page):
    costs = {0: 1.25, 0.1: 0.33, 0.25: 0.32, 0.5: 0.31, 1: 0.3, 2: 0.25, 5: 0.25}
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        page.goto(cost_curve([Tradeoff(b, 1.0, cost, ()) for b, cost in costs.items()], "accuracy"))
    texts = page.locator("text").all()
    assert max(float(one[:-1]) for t in texts if (one := t.text_content()).endswith("%")) == 100
    boxes = [t.bounding_box() for t in texts]
    boxes = [shapely.box(b["x"], b["y"], b["x"] + b["width"], b["y"] + b["height"]) for b in boxes]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
