"""Two models' answers for the same images, side by side."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from sceneadapt.spec.model import LABEL_SEPARATOR
from sceneadapt.task.metrics import Z_95, Evaluation
from sceneadapt.task.targets import class_key
from sceneadapt.text import table

CHANGE_COLUMNS = ("path", "label", "first", "second", "change")
_SHOWN = 10


def _keys(cell: str) -> set[str]:
    return set(map(class_key, cell.split(LABEL_SEPARATOR)))


@dataclass(frozen=True, repr=False)
class Comparison:
    """Each model's evaluation on the same images, in the same order. Shares are fractions."""

    first: Evaluation
    second: Evaluation

    @property
    def gained(self) -> int:
        """How many images only the second gets right."""
        return int((self.second.right & ~self.first.right).sum())

    @property
    def lost(self) -> int:
        """How many only the first does."""
        return int((self.first.right & ~self.second.right).sum())

    @property
    def difference(self) -> float:
        """The second's accuracy less the first's."""
        return (self.gained - self.lost) / self.first.images

    @property
    def difference_interval(self) -> tuple[float, float]:
        """Its paired 95% interval, by Bonett and Price's adjusted Wald method (2012)."""
        total = self.first.images + 2
        gain, loss = (self.gained + 1) / total, (self.lost + 1) / total
        half = Z_95 * math.sqrt((gain + loss - (gain - loss) ** 2) / total)
        return max(-1.0, gain - loss - half), min(1.0, gain - loss + half)

    @property
    def classes(self) -> dict[str, dict[str, Any]]:
        """Each class's `images` and its recall under the `first` and `second`, most moved first."""
        first, second = (
            {class_key(name): (name, one) for name, one in evaluation.classes.items()}
            for evaluation in (self.first, self.second)
        )
        found = {
            name: {
                "images": one["images"],
                "first": one["recall"],
                "second": second[key][1]["recall"],
            }
            for key, (name, one) in first.items()
            if one["images"]
        }
        return dict(sorted(found.items(), key=lambda one: -abs(one[1]["second"] - one[1]["first"])))

    @property
    def changes(self) -> list[tuple[str, ...]]:
        """A row of `CHANGE_COLUMNS` for each image whose answer changed, unknown or not."""
        kinds = np.take(
            ["lost", "still wrong", "gained"], 1 + 1 * self.second.right - self.first.right
        )
        answers = self.first.predictions.guesses, self.second.predictions.guesses
        rows = zip(self.first.scenes, *answers, kinds.tolist(), strict=True)
        return [(s.path, s.label, a, b, kind) for s, a, b, kind in rows if _keys(a) != _keys(b)]

    def to_dict(self) -> dict[str, Any]:
        """Return it all, as `compare --json` prints it."""
        scores = (
            "accuracy",
            self.first.predictions.task.score_name.replace(" ", "_"),
            "macro_f1",
            "unknown_share",
        )
        names = ("difference", "difference_interval", "gained", "lost", "classes")
        return {
            "images": self.first.images,
            "first": {name: getattr(self.first, name) for name in scores},
            "second": {name: getattr(self.second, name) for name in scores},
            **{name: getattr(self, name) for name in names},
            "changes": [dict(zip(CHANGE_COLUMNS, row, strict=True)) for row in self.changes],
        }

    def __repr__(self) -> str:
        low, high = self.difference_interval
        verdict = "The second is better" if low > 0 else "The first is better" if high < 0 else ""
        parts = [
            f"Accuracy {self.first.accuracy:.2%} and {self.second.accuracy:.2%} on the same "
            f"{self.first.images:,} images. "
            f"The second gains {self.gained:,} and loses {self.lost:,}.\n"
            f"The difference is {100 * self.difference:+.2f} points (95% interval {100 * low:+.2f} "
            f"to {100 * high:+.2f}). {verdict or 'These images cannot tell them apart'}."
        ]
        if (name := self.first.predictions.task.score_name) != "accuracy":
            parts[0] += f"\nThe {name} is {self.first.score:.2%} and {self.second.score:.2%}."
        if moved := [
            (n, *c.values()) for n, c in self.classes.items() if c["first"] != c["second"]
        ]:
            parts.append(
                table(("class", "images", "first recall", "second recall"), moved[:_SHOWN])
            )
        if changes := self.changes:
            more = f"\n... and {len(changes) - _SHOWN:,} more. --json lists them all."
            parts.append(table(CHANGE_COLUMNS, changes[:_SHOWN]) + more * (len(changes) > _SHOWN))
        return "\n\n".join(parts)
