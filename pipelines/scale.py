"""Scale: GoogLeNet against its single-kernel variants (Peng et al., Table 2, Figures 8 and 9).

python pipelines/scale.py path/to/AID --budget cpu
"""

from collections.abc import Mapping
from pathlib import Path

import claims
import figures
from experiment import Experiment, Trained, main
from page import Page, accuracy, percent

# By name: the model, and its published accuracy and kappa in percent.
PUBLISHED = {
    "Inception 1x1": ("inception-1x1", 68.63, 67.08),
    "Inception 3x3": ("inception-3x3", 77.61, 76.51),
    "Inception 5x5": ("inception-5x5", 78.15, 77.06),
    "GoogLeNet": ("googlenet", 83.29, 82.69),
}


def report(experiment: Experiment, models: Mapping[str, Trained]) -> Path:
    """Write the table, the figures and the verdicts."""
    page = Page(experiment, "scale")
    page.table(
        "Table 2",
        ("Model", "Accuracy (%)", "Published", "Kappa (%)", "Published"),
        [
            (
                name,
                accuracy(one),
                PUBLISHED[name][1],
                percent(one.test.kappa, *one.test.intervals()["kappa"]),
                PUBLISHED[name][2],
            )
            for name, one in models.items()
        ],
    )
    one, three, five, mixed = listed = list(models.values())
    page.figure("Figure 8", "classes", figures.accuracy_by_class(listed))
    page.by_level("Figure 9", "levels", listed)
    pairs = (mixed, one), (mixed, three), (mixed, five), (five, three), (three, one)
    found = [
        claims.beats(a, b, f"{PUBLISHED[a.name][1] - PUBLISHED[b.name][1]:+.1f}") for a, b in pairs
    ]
    found.append(
        claims.greater_where_complex(
            "GoogLeNet gains more over Inception 1x1 on complex scenes than on simple ones",
            claims.FIGURE,
            claims.gain(mixed, one),
            mixed.test.truth,
            mixed.levels(),
        )
    )
    return page.finish(models, found)


if __name__ == "__main__":
    main(__doc__, lambda experiment: experiment.on_aid22(PUBLISHED), report)
