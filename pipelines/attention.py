"""Attention: GoogLeNet*'s maps, their regions, and occlusion (Peng et al., Figures 12 to 17).

    python pipelines/attention.py path/to/AID path/to/UCMerced --budget cpu

UC Merced stands in for the paper's RSI-CB.
"""

import csv
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import claims
import figures
import numpy as np
from experiment import LEVELS, SCENE_COMPLEXITY, Experiment, Request, Trained, main
from page import Page, accuracy, percent

import sceneadapt

PER_CLASS = 20  # The maps that the paper counts in each class.
MOSTLY, PUBLISHED_CLASSES = 0.8, 15  # It finds several objects in 80% of the maps of 15 classes.


def requests(experiment: Experiment) -> dict[str, Request]:
    """Return GoogLeNet* for each data set. A map of 7 x 7 cells needs 224 px at any budget."""
    sets = {"AID-22": (experiment.aid22(), 20), "UC Merced": (experiment.options.ucmerced, 40)}
    return {
        name: experiment.request(
            data,
            SCENE_COMPLEXITY,
            "googlenet-star",
            f"googlenet-star on {name}",
            **({"size": 224, "epochs": epochs} if experiment.budget == "cpu" else {}),
        )
        for name, (data, epochs) in sets.items()
    }


def report(experiment: Experiment, models: Mapping[str, Trained]) -> Path:
    """Write the figures, the counts and the verdicts."""
    page = Page(experiment, "attention")
    aid, merced = models.values()
    page.table(
        "GoogLeNet*",
        ("Data", "Accuracy (%)", "Published"),
        [(aid.name, accuracy(aid), 91.82), (merced.name, accuracy(merced), "")],
    )
    # Pictures are of each class's first test image, whether or not the answer is right.
    firsts, merced_firsts = _sample(aid, 1), _sample(merced, 1)
    levels = aid.levels()[aid.test.truth]
    by_level = np.concatenate([firsts[levels[firsts] == level][:6] for level in LEVELS])
    _add_sheet(page, "Figure 12", "maps", aid, firsts, 6)
    _add_sheet(page, "Figure 13", "top_classes", aid, by_level[1::6], 1, ".top", 11, top=5)
    _add_sheet(page, "Figure 14", "merced_maps", merced, merced_firsts, 7)
    _add_sheet(page, "Figure 15: rows of low, middle and high", "levels", aid, by_level, 6)
    found = _count_regions(page, aid)
    shown = merced_firsts[::3][:4]
    _add_sheet(page, "Figure 17", "occlusion", merced, shown, 4, ".occluded", 2.8, occlude=True)
    return page.finish(models, [*found, _occlusion(merced)])


def _sample(model: Trained, count: int) -> np.ndarray:
    """Return the rows of the first few test images of each class. The split drew them at random."""
    truth = model.test.truth
    return np.concatenate([np.flatnonzero(truth == one)[:count] for one in np.unique(truth)])


def _paths(model: Trained, rows: np.ndarray) -> list[str]:
    return [model.test.predictions.paths[row] for row in rows]


def _add_sheet(
    page: Page,
    title: str,
    name: str,
    model: Trained,
    rows: np.ndarray,
    columns: int,
    kind: str = "",
    inches: float = 1.8,
    **options: Any,
) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        sceneadapt.explain(model.classifier, _paths(model, rows), scratch, **options)
        with Path(scratch, "explanations.csv").open(encoding="utf-8") as file:
            overlays = [Path(scratch, row["overlay"]) for row in csv.DictReader(file)]
        pictures = []
        for overlay, index in zip(overlays, model.test.truth[rows], strict=True):
            wanted = overlay.with_suffix(f"{kind}.png")  # A map with no region hides nothing.
            pictures.append(
                (model.classifier.classes[index], wanted if wanted.exists() else overlay)
            )
        page.figure(title, name, figures.sheet(pictures, columns, inches))


def _count_regions(page: Page, model: Trained) -> Sequence[claims.Claim]:
    rows = _sample(model, PER_CLASS)
    maps = sceneadapt.explain(model.classifier, _paths(model, rows))
    regions, truth = np.array([one.regions for one in maps]), model.test.truth[rows]
    classes, levels = model.classifier.classes, model.levels()

    def shares(rows: np.ndarray) -> np.ndarray:
        counts = np.bincount(truth[rows], minlength=len(classes))
        return np.bincount(truth[rows], regions[rows] > 1, len(classes)) / np.maximum(counts, 1)

    every = shares(np.arange(len(rows)))
    chart = figures.by_class({"maps with several regions": 100 * every}, classes, levels, "%")
    page.figure("Figure 16", "regions", chart)
    page.table(
        "Regions in a map",
        ("Complexity", "Maps", "Mean regions", "With several (%)"),
        [
            (level, len(some), f"{some.mean():.2f}", percent(*figures.share(some > 1)))
            for level in LEVELS
            for some in [regions[levels[truth] == level]]
        ],
    )
    most = claims.positive(
        f"In {PUBLISHED_CLASSES} of 22 classes, {MOSTLY:.0%} of the maps have several regions",
        f"{PUBLISHED_CLASSES} of 22",
        lambda rows: np.sum(shares(rows) >= MOSTLY) - PUBLISHED_CLASSES + 0.5,
        np.arange(len(rows)),
    )
    return [
        claims.Claim(most.text, most.published, f"{np.sum(every >= MOSTLY)} of 22", most.verdict),
        claims.greater_where_complex(
            "Maps of complex scenes have more regions than those of simple ones",
            claims.FIGURE,
            regions,
            truth,
            levels,
            digits=2,
        ),
    ]


def _occlusion(model: Trained) -> claims.Claim:
    falls = sceneadapt.faithfulness(model.classifier, model.test.predictions.paths)
    more, half = falls["hottest"] - falls["random"], 1.96 * falls["standard_error"]
    return claims.judged(
        "Hiding the hottest fifth of a map lowers confidence more than hiding a random fifth",
        claims.FIGURE,
        *(100 * one for one in (more, more - half, more + half)),
    )


if __name__ == "__main__":
    main(__doc__, requests, report, {"ucmerced": "UC Merced's class folders, or a manifest"})
