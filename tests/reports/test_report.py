import shutil

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import sceneadapt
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
