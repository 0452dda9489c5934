"""Whether a column's cells each hold one label or a list of them, and reading those lists."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from sceneadapt.data.scenes import NO_LABEL, Scene
from sceneadapt.errors import DataError
from sceneadapt.spec.model import Spec
from sceneadapt.task.targets import class_key

LABELS, TAGS = LIST_HEADINGS = ("labels", "tags")
_MARKS, _WEAK_MARKS = ";|", ", "  # The weak ones also occur within the name of a class.
_QUOTED = re.compile(r"""(['"])(.*?)\1""")


class Expected(NamedTuple):
    """What is known of some labels before they are read.

    Attributes:
        multilabel: The setting. None leaves it to the data.
        classes: Names that are never taken apart.
    """

    multilabel: bool | None = None
    classes: Collection[str] = ()

    @classmethod
    def by(cls, spec: Spec) -> "Expected":
        """Return what a model expects. Lists are read as such even if it cannot take them."""
        return cls(bool(spec.thresholds) or None, spec.classes)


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
    table: object, heading: str, cells: Sequence[str], expected: Expected
) -> list[list[str]] | None:
    """Return each cell's labels, or None if each cell is the name of one class.

    Args:
        table: What messages call it.
        heading: The column's, as a `heading_key`.
        cells: Stripped.
        expected: What else is known.
    """
    if expected.multilabel is False:
        return None
    known = set(map(class_key, expected.classes))
    distinct = [cell for cell in dict.fromkeys(cells) if cell and class_key(cell) not in known]
    lists = {cell: _bracketed(cell) for cell in distinct if cell[0] + cell[-1] == "[]"}
    plain = [cell for cell in distinct if cell not in lists]
    mark = _find_mark(plain, known, bool(expected.multilabel) or heading in LIST_HEADINGS)
    lists |= {cell: cell.split(mark) for cell in plain if mark and mark in cell}
    if not (expected.multilabel or lists):
        return None
    if mark and not expected.multilabel and (heading != LABELS or mark == " "):
        example = next(cell for cell in plain if mark in cell)
        raise ambiguous(table, f"{example!r} could be one label or several")
    return [
        [name for one in lists.get(cell, [cell]) if (name := one.strip()) not in ("", NO_LABEL)]
        for cell in cells
    ]


def _bracketed(cell: str) -> list[str]:
    """Read a list as JSON, pandas or NumPy write it."""
    return [name for _, name in _QUOTED.findall(cell)] or re.split(
        "[,;|]" if re.search("[,;|]", cell) else " ", cell[1:-1]
    )


def _find_mark(cells: Sequence[str], known: set[str], likely: bool) -> str:
    """Return what parts the labels in some distinct cells, or an empty string.

    A weak mark does so if it cuts some cell wholly into names that also stand alone or, where lists
    are `likely`, that are mostly met in other cells too.
    """
    for mark in (mark for mark in _MARKS if any(mark in cell for cell in cells)):
        return mark
    alone = known | set(map(class_key, cells))
    for mark in _WEAK_MARKS:
        cut = [{class_key(one) for one in cell.split(mark) if one.strip()} for cell in cells]
        met = Counter(name for names in cut for name in names)
        again = sum(count > 1 for count in met.values())
        if any(len(names) > 1 and names <= alone for names in cut) or (
            likely and 2 * again > len(met)
        ):
            return mark
    return ""
