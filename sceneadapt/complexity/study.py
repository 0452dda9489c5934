"""The study page that volunteers take: a memory game, then timed visual search."""

import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sceneadapt.data.scenes import Scene, class_names
from sceneadapt.data.survey import Survey
from sceneadapt.data.tables import Row, read_table
from sceneadapt.errors import SettingError
from sceneadapt.reports.pages import render
from sceneadapt.reports.pictures import as_data_uri, preview

LOG_VERSION = 1
REPEATS = 2  # How often the memory game shows an image again.
LONGEST_SEARCH = 30_000  # Milliseconds, after which a volunteer is taken to be away.
MAX_IMAGES = 2000
PAGE, DESCRIPTION = "index.html", "study.json"
_SIDE = 384
_BOX = ("left", "top", "right", "bottom")


def image_id(scene: Scene) -> str:
    """Return a surveyed scene's name in logs. The letter stops a spreadsheet making it a number."""
    return f"i{scene.digest:016x}"


def read_questions(path: Path, found: Survey) -> list[tuple[Scene, dict[str, Any]]]:
    """Return the search questions of a table, each with its scene.

    A row has `path` and `question`, and either `answer` (yes or no) or the box that holds the
    object, as `left`, `top`, `right` and `bottom` in the image's pixels.
    """
    endings: dict[str, list[Scene]] = {}
    for scene in found.scenes:
        parts = Path(os.path.abspath(scene.path)).as_posix().casefold().split("/")
        for start in range(len(parts)):
            endings.setdefault("/".join(parts[start:]), []).append(scene)
    questions = []
    aliases = {"path": ("file", "filename", "image")}
    for row in read_table(path, ("path", "question"), ("answer", *_BOX), aliases):
        given = os.path.normpath(row["path"].replace("\\", "/"))
        whole = Path(os.path.abspath(path.parent / given)).as_posix()
        matches = endings.get(whole.casefold()) or endings.get(
            Path(given).as_posix().casefold(), []
        )
        if len(matches) != 1:
            raise row.error(
                f"{row['path']} names {len(matches)} of the data's images. Name exactly one."
            )
        layout = found.layouts[matches[0].path]
        questions.append(
            (matches[0], {"text": row["question"], **_expected(row, layout.width, layout.height)})
        )
    return questions


def _expected(row: Row, width: int, height: int) -> dict[str, Any]:
    has_box = any(row[side] for side in _BOX)
    if row["answer"] and not has_box:
        return {"task": "yes-no", "answer": "yes" if row.flag("answer") else "no"}
    if row["answer"] or not has_box:
        raise row.error(f"give either an answer (yes or no) or a box ({', '.join(_BOX)}).")
    left, top, right, bottom = map(row.number, _BOX, (width, height) * 2)
    if not (0 <= left < right <= width and 0 <= top < bottom <= height and right - left >= 1):
        raise row.error(f"the box must be in pixels, inside the image's {width} x {height}.")
    return {"task": "point", "box": [left / width, top / height, right / width, bottom / height]}


def write_study(
    folder: Path,
    scenes: Sequence[Scene],
    questions: Sequence[tuple[Scene, dict[str, Any]]],
    per_class: int,
    seed: int,
) -> None:
    """Write the page, with every image inside it, and a description of the study beside it."""
    random = np.random.default_rng(seed)
    chosen = {image_id(scene): scene for scene, _ in questions}
    classes = class_names(scenes)
    for name in classes:
        others = {image_id(s): s for s in scenes if s.label == name and image_id(s) not in chosen}
        wanted = max(0, per_class - sum(scene.label == name for scene in chosen.values()))
        chosen |= {key: others[key] for key in random.permutation(sorted(others))[:wanted].tolist()}
    if len(chosen) > MAX_IMAGES:
        raise SettingError(
            f"{len(chosen):,} images are over a study's limit of {MAX_IMAGES:,}. Lower --per-class."
        )
    asked = [{"image": image_id(scene), **question} for scene, question in questions]
    study = "s" + hashlib.sha256(json.dumps([sorted(chosen), asked]).encode()).hexdigest()[:12]
    shared = {"format_version": LOG_VERSION, "study": study, "questions": asked}
    images = [
        {
            "id": key,
            "group": classes.index(scene.label),
            "source": as_data_uri(preview(scene, _SIDE)),
        }
        for key, scene in chosen.items()
    ]
    page = render(
        "study.html",
        study=shared | {"repeats": REPEATS, "longest_search": LONGEST_SEARCH, "images": images},
    )
    listing = {key: {"path": scene.path, "label": scene.label} for key, scene in chosen.items()}
    (folder / "logs").mkdir(parents=True)
    (folder / PAGE).write_text(page, encoding="utf-8")
    (folder / DESCRIPTION).write_text(json.dumps(shared | {"images": listing}, indent=1))
