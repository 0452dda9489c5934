"""A map's legend: the value, the name and the colour of each class, and of unknown cells."""

import colorsys
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ImageColor

from sceneadapt.data.tables import read_table
from sceneadapt.errors import SettingError, listed, warn
from sceneadapt.spec.inputs import PathLike
from sceneadapt.task.targets import class_key

UNKNOWN_NAME = "(unknown)"
_UNKNOWN_COLOUR = "#3a3a3a"
# The first row with a word in a class's name gives its colours, which its classes take in turn.
_USUAL = {
    r"wetland|marsh|swamp|\bbog|mangrove|\breed": ("#5fb8a8", "#3d8f85"),
    r"water|river|lake|\bsea\b|ocean|pond|reservoir|canal|harbou?r|\bport\b": (
        *("#2f6fd0", "#6fb1f0", "#1b3f8f", "#4aa3c7"),
    ),
    r"snow|\bice|glacier|cloud": ("#f2f6fa", "#c9dce8"),
    r"forest|wood|\btree|conifer|deciduous": ("#1e6b34", "#3f8f3f", "#12472a"),
    r"shrub|scrub|heath|chaparral|bush": ("#8f9a3c", "#6f7030"),
    r"grass|meadow|pasture|herb|golf|\bpark\b|vegetation|lawn": ("#a4d66c", "#5fc75a", "#d0ecaa"),
    r"crop|farm|agri|field|arable|orchard|vineyard|paddy": ("#eed46a", "#d6a63c", "#f6ebb0"),
    r"beach|sand|desert|\bbare|barren|sediment|soil|rock|mountain": ("#d9bf97", "#a88a62"),
    r"industr|commerc|storage|factory": ("#9a55b5", "#c79ad9", "#6a3685"),
    r"resid|urban|built|build|town|village|city|develop|\bhous|home|settle": (
        *("#d6403a", "#f08a70", "#962323", "#f3b4a8", "#c45c86"),
    ),
    r"road|highway|freeway|street|rail|runway|\bair|parking|intersection|overpass|bridge": (
        *("#8c8c94", "#c4c4ca", "#62626c", "#a79aa8", "#7f93a3", "#dcd6de"),
    ),
}


@dataclass(frozen=True)
class Legend:
    """The entries of a map's class band. The last is that of unknown cells.

    Attributes:
        dtype: Of the map. Its largest value marks cells without data.
        values: In the band.
        names: For people.
        colours: As `#rrggbb`.
    """

    dtype: str
    values: tuple[int, ...]
    names: tuple[str, ...]
    colours: tuple[str, ...]

    @property
    def nodata(self) -> int:
        """The value of a cell without data."""
        return int(np.iinfo(self.dtype).max)

    def places(self, band: np.ndarray | int) -> Any:
        """Return each cell's entry, or one past the last for a cell without data."""
        return np.searchsorted(self.values, band)


def make_legend(classes: Sequence[str], chosen: PathLike | Mapping[str, str] | None) -> Legend:
    """Return the legend for a model's classes, with any colours that the user has chosen."""
    dtype, own = "uint8" if len(classes) < 255 else "uint16", _read_colours(chosen, classes)
    colours = [
        own.get(class_key(name), usual)
        for name, usual in zip(classes, _usual_colours(classes), strict=True)
    ]
    values = *range(len(classes)), int(np.iinfo(dtype).max) - 1
    return Legend(dtype, values, (*classes, UNKNOWN_NAME), (*colours, _UNKNOWN_COLOUR))


def _usual_colours(classes: Sequence[str]) -> Iterator[str]:
    """Yield colours that depend only on earlier classes, so that adding some changes none."""
    left = {words: list(colours) for words, colours in _USUAL.items()}
    for number, name in enumerate(classes):
        words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).casefold()
        if usual := next((left[one] for one in left if re.search(one, words)), None):
            yield usual.pop(0)
        else:
            shade = ((0.45, 0.65), (0.7, 0.7), (0.3, 0.55))[number % 3]
            colour = colorsys.hls_to_rgb(number * 0.618034 % 1, *shade)
            yield "#" + bytes(round(255 * part) for part in colour).hex()


def _read_colours(
    chosen: PathLike | Mapping[str, str] | None, classes: Sequence[str]
) -> dict[str, str]:
    """Return `#rrggbb` by class key."""
    if chosen is None:
        return {}
    if not isinstance(chosen, Mapping):
        aliases = {"class": ("label", "name"), "colour": ("color", "hex")}
        rows = read_table(Path(chosen), ("class", "colour"), aliases=aliases)
        chosen = {row["class"]: row["colour"] for row in rows}
    colours = {}
    for name, text in chosen.items():
        try:
            colour = ImageColor.getrgb(re.sub(r"^(?=[\da-fA-F]{6}$)", "#", text.replace(" ", "")))
            colours[class_key(name)] = "#" + bytes(colour[:3]).hex()
        except ValueError:
            raise SettingError(
                f"The colour of {name} is {text!r}. Give one such as #2f6fd0 or navy."
            ) from None
    known = set(map(class_key, classes))
    if not colours.keys() & known:
        raise SettingError(f"--colours names none of the model's classes: {listed(classes, 30)}.")
    if others := [name for name in chosen if class_key(name) not in known]:
        warn(f"--colours names {listed(others)}, which the model has no class for.")
    return colours
