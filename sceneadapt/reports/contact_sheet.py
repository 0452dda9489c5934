"""The page on which a person confirms or changes labels, for `audit` and for `suggest`."""

import hashlib
import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from sceneadapt.data.label_lists import LABELS
from sceneadapt.data.scenes import LABELLED_BY, LEAVE_OUT, MODEL, NO_LABEL, Scene
from sceneadapt.evaluation.audit import Audit
from sceneadapt.reports.pages import render
from sceneadapt.reports.pictures import as_data_uri, previews
from sceneadapt.spec.model import LABEL_SEPARATOR
from sceneadapt.spec.predictions import Predictions
from sceneadapt.task import Task

MOST_CARDS = 1000
_SIDE = 192


@dataclass(frozen=True)
class Card:
    """A scene, the label that is proposed for it, and why it is shown."""

    scene: Scene
    proposed: str
    note: str


def audit_cards(audit: Audit, scenes: Sequence[Scene]) -> dict[str, list[Card]]:
    """Return an audit's findings by kind, showing no image twice."""
    left = {scene.path: scene for scene in scenes}

    def cards(found: Iterable[tuple[str, str | None, str]], most: int) -> list[Card]:
        fresh = ((left.pop(path), label, note) for path, label, note in found if path in left)
        return [
            Card(s, s.label if label is None else label, note)
            for s, label, note in itertools.islice(fresh, most)
        ]

    wrong = (
        (
            one.path,
            one.suggested,
            f"Labelled {one.label or NO_LABEL}, but looks like {one.suggested or NO_LABEL}",
        )
        for one in audit.likely_wrong
    )
    copies = (
        (path, None, f"Set {number}")
        for number, same in enumerate(audit.copies, 1)
        for path in same
    )
    outliers = ((path, None, "Like no other image") for path in audit.outliers)
    return {
        "Likely wrong labels, most suspect first": cards(wrong, MOST_CARDS * 3 // 5),
        "Copies of one image": cards(copies, MOST_CARDS // 5),
        "Outliers": cards(outliers, MOST_CARDS // 5),
    }


def suggestion_cards(found: Predictions, scenes: Sequence[Scene]) -> dict[str, list[Card]]:
    """Return the images that `suggest` chose, each with the model's likeliest classes."""
    cards = []
    for scene, one, guess, ranked in zip(scenes, found, found.guesses, found.top(2), strict=True):
        guesses = ", ".join(f"{name} {probability:.0%}" for name, probability in ranked)
        cards.append(Card(scene, guess, "Unknown. " * (one.status == "unknown") + guesses))
    return {"Most useful first": cards}


def write_sheet(
    path: Path,
    title: str,
    sections: Mapping[str, Sequence[Card]],
    task: Task,
    classes: Sequence[str],
) -> None:
    """Write the page. Each section's name says what its cards are."""
    cards = [card for own in sections.values() for card in own]
    places = [_place(card.scene) for card in cards]
    pictures = previews([card.scene for card in cards], _SIDE)
    items = [
        {"card": card, "place": place, "picture": as_data_uri(picture)}
        for card, place, picture in zip(cards, places, pictures, strict=True)
    ]
    windows = any(card.scene.window for card in cards)
    ends = [len(own) for own in sections.values()]
    page = render(
        "sheet.html",
        title=title,
        sections={
            name: items[sum(ends[:n]) : sum(ends[: n + 1])]
            for n, name in enumerate(sections)
            if ends[n]
        },
        windows=windows,
        exclusive=task.exclusive,
        setup={
            "key": hashlib.sha256(ascii((title, places, classes)).encode()).hexdigest()[:16],
            "classes": classes,
            "columns": [
                *(("longitude", "latitude") if windows else ("path",)),
                "label" if task.exclusive else LABELS,
                LABELLED_BY,
            ],
            "leaveOut": LEAVE_OUT,
            "model": MODEL,
            "none": NO_LABEL,
            "separator": LABEL_SEPARATOR,
        },
    )
    path.write_text(page, encoding="utf-8")


def _place(scene: Scene) -> list[str] | list[float]:
    """Return the cells by which a table names a scene, wherever the table is saved."""
    if not (window := scene.window):
        return [scene.absolute_path]
    assert window.imagery.place
    return window.imagery.place.degrees(
        window.row + window.height / 2, window.column + window.width / 2
    )
