"""Labelled scenes, whatever they were listed from."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

TRAIN, VALIDATION, TEST = SPLITS = ("train", "validation", "test")

_SPLIT_SPELLINGS = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev"), VALIDATION),
    **dict.fromkeys(("test", "testing"), TEST),
}


@dataclass(frozen=True, slots=True)
class Scene:
    """One labelled image.

    Attributes:
        path: Its file.
        label: Its class.
        split: One of `SPLITS`, or empty while it has none.
        group: Scenes with the same group stay in one split. May be empty.
        digest: A 64-bit hash of its pixels, once it has been surveyed.
        blank: Whether the survey found all of its pixels the same.
    """

    path: str
    label: str
    split: str = ""
    group: str = ""
    digest: int = 0
    blank: bool = False


def split_named(name: str) -> str | None:
    """Return the split that `name` spells, or None."""
    return _SPLIT_SPELLINGS.get(name.strip().casefold())


def class_names(scenes: Iterable[Scene]) -> tuple[str, ...]:
    """Return the classes in sorted order."""
    return tuple(sorted({scene.label for scene in scenes}))


def class_key(name: str) -> str:
    """Return what spellings of one class share: `Dense Residential` and `dense_residential`."""
    return re.sub(r"(?<=[^\W\d_])[\s_-]+(?=[^\W\d_])", "", _folded(name))


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


def usual_spellings(names: Iterable[str]) -> dict[str, str]:
    """Map each name to the commonest spelling of its class."""
    counts = Counter(names)
    usual: dict[str, str] = {}
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        usual.setdefault(class_key(name), name)
    return {name: usual[class_key(name)] for name in counts}
