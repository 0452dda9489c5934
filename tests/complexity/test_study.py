"""A script plays the volunteer here; its log is a fixture, not any person's."""

import csv
from collections import Counter

import pytest

import sceneadapt
from sceneadapt.errors import DataError

ATTACK = "</script><b>Is there a {{ road }}?</b>"


@pytest.fixture
def data(picture, tmp_path):
    for name in "abc":
        for number in range(4):
            picture(tmp_path / "data" / name / f"{number}.png", 40, 80)
    return tmp_path / "data"


def study(data, rows):
    (data.parent / "q.csv").write_text(
        "\n".join(["path,question,answer,left,top,right,bottom", *rows])
    )
    return sceneadapt.make_study(
        data, data.parent / "study", questions=data.parent / "q.csv", progress=False
    )


def test_a_volunteer_s_log_survives_a_reload_and_becomes_scores(page, data):
    path = study(
        data,
        [
            f"a/0.png,{ATTACK},Yes",
            "b/0.png,Is there a lake?,no",
            "c\\0.png,Where is the house?,,60,0,80,10",
        ],
    )
    page.clock.install(time=0)
    page.clock.pause_at(3600)  # The clock runs until then, and cannot be paused in its past.
    page.goto(path.as_uri())
    picture, button = (
        page.locator("#stage img"),
        lambda name: page.get_by_role("button", name=name, exact=True),
    )
    groups = {one["source"]: one["group"] for one in page.evaluate("STUDY.images")}
    seen = Counter()
    button("Start").click()
    for trial in range(36):
        if trial == 7:
            picture.wait_for()
            page.wait_for_timeout(500)  # Chromium writes its storage in the background.
            page.reload()
            button("Continue").click()
        if trial == 18:
            assert page.inner_text("h1") == "Take a break"
            page.clock.run_for(12_000)
            button("Continue").click()
        source = picture.get_attribute("src")
        if seen[source] > groups[source]:  # Class a is known at its first repeat, c never.
            page.keyboard.press("Space")
        seen[source] += 1
        page.clock.run_for(999)
        assert picture.count() == 1
        page.clock.run_for(1400)
        assert picture.count() == 0
        page.clock.run_for(1)
    button("Continue").click()
    for _ in range(3):
        question = page.inner_text("#prompt")
        button("Show the picture").click()
        picture.wait_for()
        delay, answer = {ATTACK: (500, "y"), "Is there a lake?": (1500, "n")}.get(
            question, (2500, None)
        )
        page.clock.run_for(delay)
        if answer:
            page.keyboard.press(answer)
        else:
            picture.click(position={"x": 0.9 * picture.bounding_box()["width"], "y": 20})
    with page.expect_download() as download:
        button("Download my log").click()
    download.value.save_as(path.parent / "logs/scripted.csv")

    with (path.parent / "logs/scripted.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert sorted((row["milliseconds"], row["correct"]) for row in rows[36:]) == [
        ("1500", "yes"),
        ("2500", "yes"),
        ("500", "yes"),
    ]
    found = sceneadapt.score_complexity(
        data, logs=path.parent, out=data.parent / "scores", progress=False
    )
    assert found.classes == {
        "a": {"score": 1, "level": "low"},
        "b": {"score": 5.5, "level": "middle"},
        "c": {"score": 10, "level": "high"},
    }
    assert (data.parent / "scores/groups.csv").read_text().splitlines()[1] == "a,low,1.0"


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("0.png,Is it?,yes", "names 3 of the data's images"),
        ("a/0.png,Is it?,maybe", "answer is 'maybe'"),
        ("a/0.png,Where?", "either an answer"),
        ("a/0.png,Where?,,0,0,50,50", "inside the image's 80 x 40"),
    ],
)
def test_a_bad_question_is_named_with_its_row(data, row, message):
    with pytest.raises(DataError, match=f"line 2: .*{message}"):
        study(data, [row])
