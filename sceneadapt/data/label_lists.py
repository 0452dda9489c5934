"""Whether a column's cells each hold one label or a list of them, and reading those lists."""

import json
import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

from sceneadapt.data.scenes import NO_LABEL, Scene
from sceneadapt.errors import DataError
from sceneadapt.spec.model import Spec
from sceneadapt.task.targets import class_key

LABELS, TAGS = LIST_HEADINGS = ("labels", "tags")
_MARKS = "[;|]"
_BRACKETED = re.compile(r"""\[.*\]|[({]\s*(?:['"].*)?[)}]""")
_QUOTED = re.compile(r"""(['"])(.*?)\1""")


class Expected(NamedTuple):
    """What is known of some labels before they are read.

    Attributes:
        multilabel: The setting. None leaves it to the data.
        classes: Names that are never taken apart.
        asks: Whether the user has the setting, and so can be asked for it.
    """

    multilabel: bool | None = None
    classes: Collection[str] = ()
    asks: bool = True

    @classmethod
    def by(cls, spec: Spec) -> "Expected":
        """Return what a model expects. Lists are read as such even if it cannot take them."""
        return cls(bool(spec.thresholds) or None, spec.classes, asks=False)


AS_FOUND = Expected()


def label_heading(scenes: Sequence[Scene]) -> str:
    """Return the heading under which a table of these scenes reads back as they are."""
    return LABELS if scenes[0].multilabel else "label"


def ambiguous(table: object, sign: str) -> DataError:
    """Return the error for labels that could be read either way."""
    return DataError(
        f"{table}: {sign}. If an image may have several labels or none, pass --multilabel (in "
        "Python or a recipe, `multilabel`). If each has one, pass --no-multilabel."
    )


def read_lists(
    table: object, heading: str, cells: Sequence[str], expected: Expected, long: bool = False
) -> list[list[str]] | None:
    """Return each cell's labels, or None if each cell is the name of one class.

    Args:
        table: What messages call it.
        heading: The column's, as a `heading_key`.
        cells: Stripped.
        expected: What else is known.
        long: Whether images have several rows, which makes lists in the cells less likely.
    """
    if expected.multilabel is False:
        return None
    known = set(map(class_key, expected.classes))
    distinct = [cell for cell in dict.fromkeys(cells) if cell and class_key(cell) not in known]
    lists = {cell: _bracketed(cell) for cell in distinct if _BRACKETED.fullmatch(cell)}
    plain = [cell for cell in distinct if cell not in lists]
    likely = not long and (bool(expected.multilabel) or heading in LIST_HEADINGS)
    mark, plain_sign = _find_mark(plain, known, likely)
    parted = {cell: parts for cell in plain if mark and len(parts := re.split(mark, cell)) > 1}
    if not (expected.multilabel or lists or parted):
        return None
    if parted and expected.asks and not (expected.multilabel or (plain_sign and heading == LABELS)):
        raise ambiguous(table, f"{next(iter(parted))!r} could be one label or several")
    lists |= parted
    return [
        [name for one in lists.get(cell, [cell]) if (name := one.strip()) not in ("", NO_LABEL)]
        for cell in cells
    ]


def _bracketed(cell: str) -> list[str]:
    """Read a list as JSON, pandas or NumPy write it."""
    with suppress(ValueError, RecursionError):
        return list(map(str, json.loads(cell)))
    return [name for _, name in _QUOTED.findall(cell)] or re.split(
        "[,;|]" if re.search("[,;|]", cell) else " ", cell[1:-1]
    )


def _find_mark(cells: Sequence[str], known: set[str], likely: bool) -> tuple[str, bool]:
    """Return a pattern for what parts the labels in some distinct cells, and whether that is plain.

    Commas and spaces also occur within names. They count if they cut some cell wholly into names
    that also stand alone or, where lists are `likely`, that are mostly met in other cells too.
    """
    if any(re.search(_MARKS, cell) for cell in cells):
        return _MARKS, True
    alone = known | set(map(class_key, cells))
    for mark in ", ":
        cut = [{class_key(one) for one in cell.split(mark) if one.strip()} for cell in cells]
        met = Counter(name for names in cut for name in names)
        again = sum(count > 1 for count in met.values())
        if any(len(one) > 1 and one <= alone for one in cut) or (likely and 2 * again > len(met)):
            return mark, mark == ","
        if likely and any("," in cell for cell in cells):
            return ",", False
    return "", False
