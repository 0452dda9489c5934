"""What every chart shares."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from sceneadapt.text import printable

LEVEL_COLOURS = {"low": "#2a8a6b", "middle": "#b9821a", "high": "#b2452f"}


@contextmanager
def drawing(width: float, height: float) -> Iterator[Figure]:
    """Yield a figure of this many inches, on which a `$` in a class name is only a `$`."""
    style: Any = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield Figure((width, height), layout="constrained")


def shortened(name: str, most: int = 24) -> str:
    """Return a name that is short enough for a label."""
    name = printable(name).replace("\n", " ")
    return name if len(name) <= most else name[: most - 1] + "…"
