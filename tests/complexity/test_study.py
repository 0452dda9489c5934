"""A script plays the volunteer here; its log is a fixture, not any person's."""

import csv
import json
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


class Volunteer:
    """A page of the study, on a clock that moves only when it is told to."""

    def __init__(self, page, path):
        self.page, self.picture = page, page.locator("#stage img")
        page.clock.install(time=0)
        page.clock.pause_at(3600)  # The clock runs until then, and cannot be paused in its past.
        page.goto(path.as_uri())

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def click(self, name):
        self.button(name).wait_for()
        self.page.clock.run_for(400)
        self.button(name).click()

    def reload(self):
        self.page.wait_for_timeout(500)  # Chromium writes its storage in the background.
        self.page.reload()

    def press_seen(self):
        self.picture.wait_for()
        self.page.clock.run_for(400)
        self.page.keyboard.press("Space")

    def log(self, button="Download the log so far"):
        with self.page.expect_download() as download:
            self.button(button).click()
        return list(csv.DictReader(download.value.path().read_text().splitlines()))

    def skip_to_search(self):
        self.page.evaluate("state.begun = 36; save()")
        self.reload()
        for _ in range(2):
            self.click("Continue")


@pytest.fixture
def volunteer(page, data):
    return Volunteer(page, study(data, ["a/0.png,Is it?,yes", "b/0.png,Is it?,yes"]))


def test_a_reload_keeps_a_press_and_shows_no_trial_twice(volunteer):
    volunteer.click("Start")
    volunteer.press_seen()
    volunteer.reload()
    assert [(row["trial"], row["milliseconds"]) for row in volunteer.log()] == [("1", "400")]
    volunteer.skip_to_search()
    volunteer.click("Show the picture")
    volunteer.picture.wait_for()
    volunteer.page.clock.run_for(5000)
    volunteer.reload()
    for name in ("Continue", "Continue", "Show the picture", "Yes"):
        volunteer.click(name)
    assert [row["trial"] for row in volunteer.log()] == ["1", "38"]


def test_a_second_volunteer_starts_afresh_and_the_first_one_s_answers_stay(volunteer):
    for _ in range(2):
        volunteer.click("Start")
        volunteer.press_seen()
        volunteer.reload()
        volunteer.click("I am a new volunteer")
    rows = volunteer.log("Download every volunteer's log")
    assert [row["trial"] for row in rows] == ["1", "1"]
    assert rows[0]["volunteer"] != rows[1]["volunteer"]


def test_a_double_tap_answers_nothing_and_erases_nothing(volunteer):
    volunteer.skip_to_search()
    for _ in range(2):
        volunteer.click("Show the picture")
        volunteer.picture.wait_for()
        volunteer.page.clock.run_for(200)
        volunteer.button("No").click()
        volunteer.click("Yes")
    volunteer.click("Download my log")
    volunteer.button("I am a new volunteer").click()
    assert [(row["correct"], row["milliseconds"]) for row in volunteer.log()] == [
        ("yes", "600")
    ] * 2


def test_a_forgotten_tab_overwrites_nothing(volunteer):
    volunteer.click("Start")
    volunteer.press_seen()
    other = volunteer.page.context.new_page()
    volunteer.page.wait_for_timeout(500)
    other.goto(volunteer.page.url)
    other.get_by_role("button", name="I am a new volunteer").click()
    volunteer.page.get_by_text("open in another tab").wait_for()
    volunteer.page.clock.run_for(10_000)
    kept = other.evaluate("JSON.parse(localStorage.getItem(KEY))")
    assert (kept["volunteer"], kept["begun"]) == (other.evaluate("state.volunteer"), 0)


def test_the_study_pauses_and_logs_nothing_while_the_volunteer_is_away(volunteer):
    page = volunteer.page
    volunteer.click("Start")
    volunteer.picture.wait_for()
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    volunteer.click("Continue")
    for _ in range(12):
        volunteer.picture.wait_for()
        page.clock.run_for(2400)
    page.get_by_text("Paused").wait_for()
    volunteer.skip_to_search()
    volunteer.click("Show the picture")
    volunteer.picture.wait_for()
    page.clock.run_for(120_000)
    page.get_by_text("Paused").wait_for()
    assert volunteer.log() == []


def test_a_phone_is_told_to_tap_and_sees_a_picture_in_its_own_shape(browser, data):
    phone = {"has_touch": True, "is_mobile": True, "viewport": {"width": 360, "height": 640}}
    with browser.new_context(**phone) as context:
        volunteer = Volunteer(context.new_page(), study(data, ["a/0.png,Is it?,yes"]))
        volunteer.click("Start")
        box = volunteer.picture.bounding_box()
        assert volunteer.page.inner_text("#prompt").startswith("Tap “Seen it”")
        assert box["width"] == pytest.approx(2 * box["height"], abs=1)


def test_a_box_s_edge_may_have_three_decimals(data):
    path = study(data, ['a/0.png,Where?,,40.125,0,"60,500",20'])
    (question,) = json.loads(path.with_name("study.json").read_text())["questions"]
    assert question["box"] == [40.125 / 80, 0, 60.5 / 80, 0.5]


def test_a_volunteer_s_log_becomes_scores(page, data):
    path = study(
        data,
        [
            f"a/0.png,{ATTACK},Yes",
            "b/0.png,Is there a lake?,no",
            "c\\0.png,Where is the house?,,60,0,80,10",
        ],
    )
    volunteer = Volunteer(page, path)
    picture, button = volunteer.picture, volunteer.button
    groups = {one["source"]: one["group"] for one in page.evaluate("STUDY.images")}
    seen = Counter()
    button("Start").click()
    for trial in range(36):
        if trial == 18:
            assert page.inner_text("h1") == "Take a break"
            page.clock.run_for(12_000)
            button("Continue").click()
        source = picture.get_attribute("src")
        page.clock.run_for(400)
        if seen[source] > groups[source]:  # Class a is known at its first repeat, c never.
            page.keyboard.press("Space")
        seen[source] += 1
        page.clock.run_for(599)
        assert picture.count() == 1
        page.clock.run_for(1400)
        assert picture.count() == 0
        page.clock.run_for(1)
    button("Continue").click()
    for _ in range(3):
        question = page.inner_text("#prompt")
        volunteer.click("Show the picture")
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
        volunteer.click("Download my log")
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
