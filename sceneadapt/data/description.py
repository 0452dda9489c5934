"""What a data set holds, for a person to read before training on it."""

from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any

from sceneadapt.data.copies import number_copies, sets_of_copies
from sceneadapt.data.scenes import NO_LABEL, SPLITS, class_names
from sceneadapt.data.survey import Survey
from sceneadapt.errors import listed
from sceneadapt.text import printable, table

_UNSPLIT = "unsplit"


@dataclass(frozen=True, repr=False)
class Description:
    """A data set in numbers.

    Attributes:
        images: How many can be read.
        classes: Each class's count. An image of several labels counts for each.
        splits: By split, each class's count. Images that were given none are `unsplit`.
        sizes: The count of each `width x height`, commonest first.
        bands: The count of each `bands x type`, commonest first.
        band_names: The count of each list of names that files give their bands.
        unreadable: A message for each file that cannot be used.
        empty: The images that are mostly without data, and are not counted.
        passed_over: The files that are not scenes.
        duplicates: Each set of copies of one image, as path, label and split.
    """

    images: int
    classes: dict[str, int]
    splits: dict[str, dict[str, int]]
    sizes: dict[str, int]
    bands: dict[str, int]
    band_names: dict[str, int]
    unreadable: list[str]
    empty: list[str]
    passed_over: list[str]
    duplicates: list[list[dict[str, str]]]

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes, as `data --json` prints them."""
        return asdict(self)

    def __repr__(self) -> str:
        splits = {
            name: counts for name, counts in self.splits.items() if set(self.splits) != {_UNSPLIT}
        }
        rows = [
            (name, total, *(counts[name] for counts in splits.values()))
            for name, total in self.classes.items()
        ]
        lines = [
            f"{self.images:,} images in {len(self.classes.keys() - {NO_LABEL})} classes\n",
            table(("class", "images", *splits), rows),
            f"\nSizes: {_commonest(self.sizes)}",
            f"Bands: {_commonest(self.bands)}",
            f"Band names: {_commonest(self.band_names)}",
            f"Unreadable: {len(self.unreadable)}",
            *(f"  {problem}" for problem in self.unreadable),
            f"Without data: {_counted(self.empty)}",
            f"Passed over: {_counted(self.passed_over)}",
            f"Sets of duplicates: {len(self.duplicates)}",
            *("  " + " = ".join(_copy(one) for one in copies) for copies in self.duplicates),
        ]
        return printable("\n".join(lines))


def _commonest(counts: dict[str, int]) -> str:
    return listed((f"{kind} ({count:,})" for kind, count in counts.items()), 5)


def _counted(paths: list[str]) -> str:
    return f"{len(paths):,}" + f" ({listed(paths, 3)})" * bool(paths)


def _copy(scene: dict[str, str]) -> str:
    return f"{scene['path']} ({', '.join(filter(None, (scene['label'], scene['split'])))})"


def describe(found: Survey, passed_over: list[str]) -> Description:
    """Count what a survey found."""
    names = class_names(found.scenes)
    names += (NO_LABEL,) * any(not scene.label for scene in found.scenes)
    counts = Counter(
        (s.split or _UNSPLIT, name) for s in found.scenes for name in s.labels or (NO_LABEL,)
    )
    splits = {split: {name: counts[split, name] for name in names} for split in (*SPLITS, _UNSPLIT)}
    layouts = found.layouts.values()
    return Description(
        images=len(found.scenes),
        classes={name: sum(split[name] for split in splits.values()) for name in names},
        splits={split: counts for split, counts in splits.items() if any(counts.values())},
        sizes=dict(Counter(f"{one.width} x {one.height}" for one in layouts).most_common()),
        bands=dict(Counter(f"{one.bands} x {one.dtype}" for one in layouts).most_common()),
        band_names=dict(
            Counter(" ".join(one.band_names).strip() or "none" for one in layouts).most_common()
        ),
        unreadable=found.problems,
        empty=found.empty,
        passed_over=passed_over,
        duplicates=[
            [{"path": scene.path, "label": scene.label, "split": scene.split} for scene in copies]
            for copies in sets_of_copies(found.scenes, number_copies(found.scenes))
        ],
    )
