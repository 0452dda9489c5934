"""A pipeline's page of results: Markdown, with its figures beside it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, replace
from pathlib import Path

import figures
from claims import UNTOLD, Claim, Count
from experiment import LEVELS, Experiment, Trained
from matplotlib.figure import Figure

_LEARNED = 0.25  # Of the way from chance to no mistakes.
_FLAT_POINTS = 1  # A curve has flattened if its last fifth raises its best by less than this.


def percent(value: float, *interval: float) -> str:
    """Return a fraction in percent, with its interval if there is one."""
    ends = " to ".join(f"{100 * end:.1f}" for end in interval)
    return f"{100 * value:.1f}" + f" ({ends})" * bool(interval)


def accuracy(model: Trained) -> str:
    """Return a model's test accuracy and its interval, in percent."""
    return percent(model.test.accuracy, *model.test.accuracy_interval)


def winning_curve(model: Trained) -> list[dict[str, float]]:
    """Return the rounds of the learning rate that validated best."""
    rows = model.classifier.history
    best = max(rows, key=lambda row: row["validation_accuracy"])
    return [row for row in rows if row["learning_rate"] == best["learning_rate"]]


class Page:
    """Collects tables and figures, and writes them to a folder of the pipeline's name."""

    def __init__(self, experiment: Experiment, name: str) -> None:
        self.folder = experiment.out / name
        self.folder.mkdir(parents=True, exist_ok=True)
        self._parts = [f"# {name.capitalize()}, at the `{experiment.budget}` budget"]
        self._parts.append(
            f"Each model was trained once, with seed {experiment.options.seed}. Intervals are 95% "
            "and cover the choice of test images or classes, not that of the seed."
        )

    def table(self, title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """Add a table."""
        lines = (header, ["---"] * len(header), *rows)
        cells = (map(_cell, line) for line in lines)
        self._parts += [f"## {title}", "\n".join(f"| {' | '.join(line)} |" for line in cells)]

    def figure(self, title: str, name: str, figure: Figure) -> None:
        """Add a figure."""
        figure.savefig(self.folder / f"{name}.png", dpi=100)
        self._parts += [f"## {title}", f"![{title}]({name}.png)"]

    def by_level(self, title: str, name: str, models: Sequence[Trained]) -> None:
        """Add a figure and a table of accuracy at each level of complexity."""
        self.figure(title, name, figures.accuracy_by_level(models))
        self.table(
            "Accuracy by complexity (%)",
            ("Model", *LEVELS),
            [
                (one.name, *(percent(*figures.level_accuracy(one, level)) for level in LEVELS))
                for one in models
            ],
        )

    def finish(self, models: Mapping[str, Trained], claims: Iterable[Claim]) -> Path:
        """Add the claims and the evidence that each model learned, and write the page."""
        if not all(map(_learned, models.values())):
            self._parts.append("A model did not learn, so no claim is judged.")
            claims = [replace(claim, verdict=UNTOLD) for claim in claims]
        elif rising := [name for name, one in models.items() if _late_gain(one) >= _FLAT_POINTS]:
            self._parts.append(
                f"Still learning, so only counts are judged: {_cell(', '.join(rising))}."
            )
            claims = [
                one if isinstance(one, Count) else replace(one, verdict=UNTOLD) for one in claims
            ]
        self.table("Claims", ("Claim", "Published", "Measured", "Verdict"), map(astuple, claims))
        self.table(
            "Learning",
            (
                "Model",
                "Chance (%)",
                "Best validation (%)",
                "Kept",
                "Gain in the last fifth",
                "Curve",
            ),
            map(_learning, models.values()),
        )
        histories = {name: winning_curve(one) for name, one in models.items()}
        self.figure("Validation curves", "curves", figures.curves(histories))
        path = self.folder / "results.md"
        path.write_text("\n\n".join(self._parts) + "\n", encoding="utf-8")
        return path


def _cell(value: object) -> str:
    return (f"{value:.2f}" if isinstance(value, float) else str(value)).replace("*", r"\*")


def _learned(model: Trained) -> bool:
    chance = 1 / len(model.classifier.classes)
    best = max(row["validation_accuracy"] for row in model.classifier.history)
    return best > chance + _LEARNED * (1 - chance)


def _late_gain(model: Trained) -> float:
    """Return the points by which the last fifth of its curve raised its best."""
    curve = [100 * row["validation_accuracy"] for row in winning_curve(model)]
    return max(curve) - max(curve[: max(1, len(curve) * 4 // 5)])


def _learning(model: Trained) -> tuple[str, ...]:
    best, late = max(row["validation_accuracy"] for row in winning_curve(model)), _late_gain(model)
    candidates = model.classifier.provenance["validation_accuracy"]
    kept = max((name for name in reversed(candidates) if name != "router"), key=candidates.get)
    shape = "flattened" if late < _FLAT_POINTS else "still rising"
    chance = percent(1 / len(model.classifier.classes))
    verdict = shape if _learned(model) else "did not learn"
    return model.name, chance, percent(best), kept, f"{late:.1f}", verdict
