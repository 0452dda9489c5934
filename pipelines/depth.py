"""Depth: VGG-16 against VGG-19 (Peng et al., Table 3, Figures 10 and 11, and Kendall's tau).

python pipelines/depth.py path/to/AID --budget cpu
"""

from collections.abc import Iterator, Mapping
from pathlib import Path

import claims
import figures
import numpy as np
from claims import FIGURE
from experiment import LEVELS, Experiment, Trained, main
from page import Page, accuracy, percent
from scipy.stats import kendalltau

# By name: the model, and its published training and test accuracy in percent.
PUBLISHED = {
    "VGG-16": ("vgg16", 96.15, 94.10),
    "VGG-19": ("vgg19", 96.89, 94.91),
    "GoogLeNet": ("googlenet", "", 83.29),  # Which the paper calls shallower.
}


def report(experiment: Experiment, models: Mapping[str, Trained]) -> Path:
    """Write the table, the figures and the verdicts."""
    page = Page(experiment, "depth")
    page.table(
        "Table 3",
        ("Model", "Training (%)", "Published", "Test (%)", "Published"),
        [
            (
                name,
                percent(one.train_accuracy()),
                PUBLISHED[name][1],
                accuracy(one),
                PUBLISHED[name][2],
            )
            for name, one in models.items()
        ],
    )
    shallow, deep, googlenet = models.values()
    page.figure("Figure 10", "classes", figures.accuracy_by_class([shallow, deep]))
    page.by_level("Figure 11", "levels", [shallow, deep])
    overall = claims.beats(deep, shallow, "+0.8"), claims.beats(shallow, googlenet, "+10.8")
    return page.finish(models, [*overall, *_by_complexity(shallow, deep)])


def _by_complexity(shallow: Trained, deep: Trained) -> Iterator[claims.Claim]:
    truth, gain = deep.test.truth, claims.gain(deep, shallow)
    levels = deep.levels()[truth]
    names = np.char.lower(deep.classifier.classes)[truth]
    high, low = levels == "high", levels == "low"
    yield claims.positive_mean("VGG-19 is better on complex scenes", "+3", gain[high], truth[high])
    yield claims.positive_mean("VGG-16 is better on simple scenes", FIGURE, -gain[low], truth[low])
    bare = np.char.startswith(names, "bare")
    yield claims.positive_mean("VGG-16 is better on bare land", FIGURE, -gain[bare])
    yield claims.positive_mean(
        "VGG-19 is better on playgrounds", FIGURE, gain[names == "playground"]
    )
    yield _steadier(shallow, deep, "low")
    yield _steadier(deep, shallow, "high")

    ranks = np.array([LEVELS.index(level) for level in levels])
    change = np.subtract(
        *(one.test.predictions.probabilities[range(len(truth)), truth] for one in (deep, shallow))
    )
    yield claims.positive(
        "Kendall's tau between complexity and VGG-19's gain in the true class's probability",
        "+0.179",
        lambda rows: kendalltau(ranks[rows], change[rows]).statistic,
        truth,
        digits=3,
    )


def _steadier(steady: Trained, other: Trained, level: str) -> claims.Claim:
    members = np.flatnonzero(steady.levels()[steady.test.truth] == level)
    truth = steady.test.truth[members]
    rights = [one.test.right[members] for one in (other, steady)]

    def narrower(rows: np.ndarray) -> float:
        counts = np.bincount(truth[rows])
        hits = (np.bincount(truth[rows], right[rows])[counts > 0] for right in rights)
        return 100 * np.subtract(*(np.std(one / counts[counts > 0]) for one in hits))

    text = f"{steady.name}'s accuracy deviates less between {level} classes"
    return claims.positive(text, FIGURE, narrower, np.arange(len(members)))


if __name__ == "__main__":
    main(__doc__, lambda experiment: experiment.on_aid22(PUBLISHED), report)
