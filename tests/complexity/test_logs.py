"""The logs here are scripted fixtures, not any person's."""

import numpy as np
import pytest

import sceneadapt
from sceneadapt.complexity.study import image_id
from sceneadapt.data.sources import list_scenes
from sceneadapt.data.survey import survey
from sceneadapt.errors import DataError

HEADER = "version,study,volunteer,trial,task,image,showing,correct,milliseconds"


@pytest.fixture(scope="module")
def data(tmp_path_factory, picture):
    folder = tmp_path_factory.mktemp("four")
    for name in "abcd":
        picture(folder / name / "1.png")
    return folder


@pytest.fixture
def log(data):
    """Repeats needed: 1, 1, 2, never. Search times: 1.0, 1.2, 2.0 (of 1.5 and 2.5) and 3.0 s."""
    a, b, c, d = map(image_id, survey(list_scenes(data)).scenes)
    rows = [
        f"memory,{image},{showing},{correct},"
        for image, answers in ((a, "yyy"), (b, "yyn"), (c, "yny"), (d, "ynn"))
        for showing, correct in enumerate({"y": "yes", "n": "no"}[one] for one in answers)
    ]
    rows += [
        f"yes-no,{a},,yes,1000",
        f"point,{a},,no,9000",
        f"point,{b},,yes,1200",
        f"point,{d},,yes,3000",
    ]
    rows += [f"yes-no,{c},,yes,1000", f"yes-no,{c},,yes,2000", f"point,{c},,yes,2500"]
    return (
        "\n".join([HEADER, *(f"1,s1,scripted,{n},{row}" for n, row in enumerate(rows, 1))]) + "\n"
    )


def score(data, folder, **logs):
    for name, text in logs.items():
        (folder / f"{name}.csv").write_text(text, encoding="utf-8")
    return sceneadapt.score_complexity(data, logs=folder, progress=False)


def test_scores_and_levels_match_values_worked_by_hand(data, log, tmp_path):
    found = score(data, tmp_path, one=log)
    np.testing.assert_allclose(found.measures["memorability"], [0, 0, 0.5, 1])
    np.testing.assert_allclose(found.measures["search_difficulty"], [0, 0.1, 0.5, 1])
    np.testing.assert_allclose(found.scores, [1, 1.45, 5.5, 10])
    assert found.groups == {"low": ["a", "b"], "middle": ["c"], "high": ["d"]}


def test_a_log_that_a_spreadsheet_saved_again_counts_once(data, log, tmp_path):
    saved = "\ufeffResults\r\n" + log.replace(",", ";").replace(";yes;", ";TRUE;").replace(
        ";1200", ";1.200"
    ).replace(";2500", ";2500,00").replace("\n", "\r\n;;;\r\n")
    np.testing.assert_allclose(
        score(data, tmp_path, one=log, again=saved).scores, [1, 1.45, 5.5, 10]
    )


def test_someone_who_calls_everything_a_repeat_is_left_out(data, log, tmp_path):
    masher = [
        line.replace(",no,", ",yes,").replace(",0,yes", ",0,no") for line in log.splitlines()[:13]
    ]
    found = score(data, tmp_path, one=log, two="\n".join(masher).replace("scripted", "masher"))
    np.testing.assert_allclose(found.measures["memorability"], [0, 0, 0.5, 1])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda log: "", "has no header"),
        (lambda log: HEADER, "has a header on line 1 but no rows"),
        (
            lambda log: log[:400].rpartition("\n")[0].replace(",s1,", ",s2,"),
            "line 2: it is from the study s2",
        ),
        (lambda log: log.replace(",1200", ",soon"), "line 16: milliseconds is 'soon'"),
        (lambda log: log.replace(",1200", ",1300"), "line 16: another row gives trial 15"),
        (
            lambda log: log.replace("point,i", "point,x"),
            "line 15: the image x.* is not in this data",
        ),
        (
            lambda log: log.replace("\n1,s1,scripted,3,", "\n2,s1,scripted,3,"),
            "line 4: its format version is 2",
        ),
    ],
)
def test_a_bad_log_is_named_with_its_row(data, log, tmp_path, spoil, message):
    with pytest.raises(DataError, match=rf"spoiled\.csv,? {message}"):
        score(data, tmp_path, good=log, spoiled=spoil(log))


def test_a_log_with_no_press_and_a_two_minute_answer_move_no_score(data, log, tmp_path):
    lines = log.replace("scripted", "away").splitlines()
    silent = [one.replace(",1,yes", ",1,no").replace(",2,yes", ",2,no") for one in lines[:13]]
    away = "\n".join([*silent, lines[13].replace(",1000", ",120000")])
    with pytest.warns(sceneadapt.SceneAdaptWarning) as remarks:
        found = score(data, tmp_path, one=log, two=away)
    np.testing.assert_allclose(found.scores, [1, 1.45, 5.5, 10])
    assert [one.message.args[0][:21] for one in remarks] == [
        "Leaving out the memor",
        "Leaving out 1 answers",
    ]
