"""Scenes: where an image's pixels are, and its label, whatever it was listed from."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import Future
from dataclasses import dataclass, field, replace

import numpy as np

from sceneadapt.data.decoded import Decoded
from sceneadapt.data.ground import Footprint
from sceneadapt.data.windows import Window
from sceneadapt.errors import DataError
from sceneadapt.redaction import redacted
from sceneadapt.spec.model import LABEL_SEPARATOR
from sceneadapt.storage.remote import is_remote
from sceneadapt.task.targets import class_key

TRAIN, VALIDATION, TEST = SPLITS = ("train", "validation", "test")
BUFFER = "buffer"  # In no split, because it overlaps a scene of another one on the ground.

NO_FOLD = -1
LEAVE_OUT = "(leave out)"  # As a label in a later table, it takes a scene out of the data.
NO_LABEL = "(none)"  # Of a scene that may have several, where an empty cell would not do.
LABELLED_BY, MODEL = "labelled_by", "model"  # A column, and its mark for a guess.
_SPLIT_SPELLINGS = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev"), VALIDATION),
    **dict.fromkeys(("test", "testing"), TEST),
}


@dataclass(frozen=True, slots=True)
class Scene:
    """One image: a file, a file for each band, a window of a raster, or something in memory.

    Attributes:
        path: Its file. For band files, their folder or a pattern. For a window, the shape that
            labels it and its corner. Empty for one in memory.
        label: Its class, if it has one. With `multilabel`, any number of them, joined.
        split: One of `SPLITS`, or empty while it has none.
        group: Scenes with the same group stay in one split. May be empty.
        digest: A 64-bit hash of its pixels. The survey sets this and the next three.
        fingerprint: Nearly the same for a copy that was saved again, mirrored or turned.
        footprint: The ground that it covers, if it is georeferenced.
        blank: Whether all of its pixels are the same.
        fold: The fold in which training holds it out to calibrate on, or `NO_FOLD`.
        band_files: The file of each band, in order, if it is stored that way.
        added: Whether a later source added it. It is then learned from, and never tested on.
        window: Where it lies in some imagery, if it is part of that.
        shape: For a window, the number of the shape that labels it.
        url: Where it is fetched from, if it is remote. Its `path` then has no credentials.
        multilabel: Whether its data set gives an image any number of labels.
        content: An array, an encoded image, a decoded one or a fetch that has been started, to be
            read in place of a file.
    """

    path: str = ""
    label: str = ""
    split: str = ""
    group: str = ""
    digest: int = 0
    fingerprint: bytes = b""
    footprint: Footprint | None = None
    blank: bool = False
    fold: int = NO_FOLD
    band_files: tuple[str, ...] = ()
    added: bool = False
    window: Window | None = None
    shape: int | None = None
    content: "np.ndarray | bytes | Decoded | Future[bytes] | None" = field(
        default=None, compare=False
    )
    url: str = field(default="", repr=False)
    multilabel: bool = False

    def __post_init__(self) -> None:
        if not self.url and is_remote(self.path):
            object.__setattr__(self, "url", self.path)
            object.__setattr__(self, "path", redacted(self.path))

    @property
    def labels(self) -> tuple[str, ...]:
        """Its classes."""
        if not self.label:
            return ()
        return tuple(self.label.split(LABEL_SEPARATOR)) if self.multilabel else (self.label,)

    def with_labels(self, names: Iterable[str]) -> "Scene":
        """Return it as a scene of any number of labels."""
        names = sorted(set(names))
        if odd := [name for name in names if LABEL_SEPARATOR in name]:
            raise DataError(f"The class {odd[0]!r} holds the mark that parts labels. Rename it.")
        return replace(self, label=LABEL_SEPARATOR.join(names), multilabel=True)

    def seen_from(self, folder: str) -> "Scene":
        """Return it with any relative paths counted from a folder."""
        if self.url or self.window or not self.path:
            return self
        path, *bands = (os.path.join(folder, one) for one in (self.path, *self.band_files))
        return replace(self, path=path, band_files=tuple(bands))

    @property
    def absolute_path(self) -> str:
        """Its path as tables give it, from any folder. A window's is a name, and stays as it is."""
        return self.path if self.window or self.url else os.path.abspath(self.path)

    @property
    def files(self) -> tuple[str, ...]:
        """The files that it is read from."""
        if self.window:
            return self.window.imagery.files
        return self.band_files or ((self.url or self.path,) if self.path else ())

    @property
    def reading_order(self) -> tuple[int, ...]:
        """Sorts windows so that they are read fastest. Other scenes have no such order."""
        return self.window.reading_order if self.window else ()


def split_named(name: str) -> str | None:
    """Return the split that `name` spells, or None."""
    return _SPLIT_SPELLINGS.get(name.strip().casefold())


def split_in(name: str) -> str | None:
    """Return the split that a word of a longer name spells, as in `train-jpg`, or None."""
    return next(filter(None, map(split_named, re.split(r"[\W_\d]+", name))), None)


def class_names(scenes: Iterable[Scene]) -> tuple[str, ...]:
    """Return the classes in sorted order."""
    return tuple(sorted({name for scene in scenes for name in scene.labels}))


def usual_spellings(names: Iterable[str]) -> dict[str, str]:
    """Map each name to the commonest spelling of its class."""
    counts = Counter(names)
    usual: dict[str, str] = {}
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        usual.setdefault(class_key(name), name)
    return {name: usual[class_key(name)] for name in counts}
