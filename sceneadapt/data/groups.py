"""Groupings: each class's level of complexity."""

from collections.abc import Sequence
from pathlib import Path

from sceneadapt.data.tables import read_table
from sceneadapt.errors import DataError, listed
from sceneadapt.spec.model import LEVELS
from sceneadapt.task.targets import class_key

_ALIASES = {"class": ("label", "name"), "level": ("complexity", "group")}
_SPELLINGS = {"mid": "middle", "medium": "middle"}


def read_groups(path: Path, classes: Sequence[str]) -> dict[str, list[str]]:
    """Return the `classes` at each level, from a table with the columns `class,level`.

    Rows for other classes are passed over, so one table serves any subset of a data set.
    """
    levels: dict[str, str] = {}
    for row in read_table(path, ("class", "level"), aliases=_ALIASES):
        level = _SPELLINGS.get(row["level"].casefold(), row["level"].casefold())
        if level not in LEVELS:
            raise row.error(f"the level is {row['level']!r}. Use one of: {listed(LEVELS)}.")
        if levels.setdefault(class_key(row["class"]), level) != level:
            raise row.error(f"{row['class']} already has another level. Give each class one.")
    if missing := [name for name in classes if class_key(name) not in levels]:
        raise DataError(f"{path} gives no level for {listed(missing)}. Add a row for each.")
    return {
        level: [name for name in classes if levels[class_key(name)] == level] for level in LEVELS
    }
