"""Volunteers' logs into image scores, by the paper's method."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sceneadapt.complexity.levels import Complexity, grade, unit_range
from sceneadapt.complexity.study import DESCRIPTION, LOG_VERSION, LONGEST_SEARCH, REPEATS, image_id
from sceneadapt.data.scenes import Scene, class_names
from sceneadapt.data.tables import Row, read_table
from sceneadapt.errors import DataError, listed, warn

MEMORY = "memory"
TASKS = (MEMORY, "yes-no", "point")
_DISTRACTED = 8  # Times a volunteer's own median. A slower answer is no measure of its image.
_COLUMNS = ("version", "study", "volunteer", "trial", "task", "image", "correct")


@dataclass(frozen=True)
class Trial:
    """One row of a log.

    Attributes:
        volunteer: Who took it.
        task: One of `TASKS`.
        image: From `image_id`.
        correct: For memory, whether they reported a repeat exactly if it was one.
        value: For memory, how often the image had been shown before. Otherwise the milliseconds
            that the answer took.
    """

    volunteer: str
    task: str
    image: str
    correct: bool
    value: float


def read_logs(logs: Path, images: Collection[str]) -> list[Trial]:
    """Return the trials of every CSV file below a folder. A log saved twice counts once."""
    if (logs / DESCRIPTION).is_file() and any((logs / "logs").glob("*")):
        logs = logs / "logs"
    found = [logs] if logs.is_file() else logs.rglob("*")
    files = sorted(
        p for p in found if p.suffix.casefold() == ".csv" and not p.name.startswith((".", "~$"))
    )
    if not files:
        raise DataError(
            f"{logs} holds no logs. Put the CSV files that volunteers downloaded there."
        )
    rows = [
        row for file in files for row in read_table(file, _COLUMNS, ("showing", "milliseconds"))
    ]
    study = (
        _study_near(logs) or Counter(row["study"].casefold() for row in rows).most_common(1)[0][0]
    )
    trials: dict[tuple[str, float], Trial] = {}
    for row in rows:
        trial = _trial(row, study, images)
        if trials.setdefault((trial.volunteer, row.number("trial")), trial) != trial:
            raise row.error(
                f"another row gives trial {row['trial']} of {trial.volunteer} differently."
            )
    return list(trials.values())


def _study_near(logs: Path) -> str | None:
    for description in (folder / DESCRIPTION for folder in (logs, logs.absolute().parent)):
        if description.is_file():
            try:
                return str(json.loads(description.read_bytes())["study"])
            except (ValueError, KeyError, TypeError) as error:
                raise DataError(f"{description} is damaged. Restore or remove it.") from error
    return None


def _trial(row: Row, study: str, images: Collection[str]) -> Trial:
    task, image = row["task"].casefold(), row["image"].casefold()
    if row.number("version") > LOG_VERSION:
        raise row.error(f"its format version is {row['version']}. Upgrade sceneadapt.")
    if row["study"].casefold() != study:
        raise row.error(f"it is from the study {row['study']}, not {study}. Move the file away.")
    if image not in images:
        raise row.error(f"the image {row['image']} is not in this data. Give the study's own DATA.")
    if task not in TASKS:
        raise row.error(f"the task is {row['task']!r}, not one of: {listed(TASKS)}.")
    column = "showing" if task == MEMORY else "milliseconds"
    value = row.number(column)
    if value < 0 or value % 1 or (task == MEMORY and value > REPEATS):
        raise row.error(f"{column} is {row[column]}, which the study page never writes.")
    return Trial(row["volunteer"].casefold(), task, image, row.flag("correct"), value)


def score_logs(scenes: Sequence[Scene], logs: Path) -> Complexity:
    """Score surveyed scenes as the sum of memorability and search difficulty, each from 0 to 1.

    An image that has only one of the two takes its class's mean for the other.
    """
    by_id = {image_id(scene): scene for scene in scenes}
    trials = read_logs(logs, by_id)
    found = {"memorability": repeats_needed(trials), "search_difficulty": search_times(trials)}
    keys = [key for key in by_id if any(key in values for values in found.values())]
    if not keys:
        raise DataError(f"The logs in {logs} hold no finished image. Let the volunteers go on.")
    scored = [by_id[key] for key in keys]
    if unscored := sorted(set(class_names(scenes)) - set(class_names(scored))):
        warn(f"No volunteer has finished an image of {listed(unscored)}, so they have no score.")
    labels = np.array([scene.label for scene in scored])
    measures = {
        name: unit_range(np.array([values.get(key, np.nan) for key in keys]))
        for name, values in found.items()
        if values
    }
    return grade(
        "study",
        scored,
        np.sum([_filled(one, labels) for one in measures.values()], axis=0),
        measures,
    )


def repeats_needed(trials: Sequence[Trial]) -> dict[str, float]:
    """Return how many repeats each image took to be recognised, on average.

    As in the paper, more is higher. An image that was never recognised counts as one repeat more
    than it got. Someone who called most new images repeats, or who never pressed at all, was not
    playing and is left out. So is an image of which a showing is missing before it was recognised.
    """
    seen: dict[tuple[str, str], dict[float, bool]] = defaultdict(dict)
    firsts, pressing = defaultdict(list), set()
    for trial in (trial for trial in trials if trial.task == MEMORY):
        seen[trial.volunteer, trial.image][trial.value] = trial.correct
        if trial.correct == (trial.value > 0):
            pressing.add(trial.volunteer)
        if trial.value == 0:
            firsts[trial.volunteer].append(trial.correct)
    if guessing := {volunteer for volunteer, right in firsts.items() if np.mean(right) < 0.5}:
        warn(f"Leaving out the memory game of {listed(sorted(guessing))}: mostly false alarms.")
    if absent := {volunteer for volunteer, _ in seen} - pressing:
        warn(f"Leaving out the memory game of {listed(sorted(absent))}: it has no press.")
    needed = defaultdict(list)
    for (volunteer, image), showings in seen.items():
        hits = [showing for showing, correct in showings.items() if showing and correct]
        whole = showings.keys() >= set(range(int(min(hits, default=REPEATS)) + 1))
        if whole and volunteer not in guessing | absent:
            needed[image].append(min(hits, default=REPEATS + 1))
    return _means(needed)


def search_times(trials: Sequence[Trial]) -> dict[str, float]:
    """Return each image's time to a right answer: the mean over the two kinds of question."""
    times: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    searches, own = [trial for trial in trials if trial.task != MEMORY], defaultdict(list)
    for trial in searches:
        own[trial.volunteer].append(trial.value)
    limits = {who: min(LONGEST_SEARCH, _DISTRACTED * np.median(some)) for who, some in own.items()}
    if slow := sum(trial.value > limits[trial.volunteer] for trial in searches):
        warn(f"Leaving out {slow:,} answers that took so long that the volunteer was likely away.")
    for trial in searches:
        if trial.correct and trial.value <= limits[trial.volunteer]:
            times[trial.image][trial.task].append(trial.value)
    return _means({image: list(_means(kinds).values()) for image, kinds in times.items()})


def _means(values: Mapping[str, Sequence[float]]) -> dict[str, float]:
    return {key: float(np.mean(some)) for key, some in values.items()}


def _filled(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    known, filled = ~np.isnan(values), values.copy()
    for row in np.flatnonzero(~known):
        alike = known & (labels == labels[row])
        filled[row] = values[alike if alike.any() else known].mean()
    return filled
