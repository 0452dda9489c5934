"""Adaptive: VGG-16 against VGG-16*-A to D (Peng et al., Table 4), and sceneadapt's own model.

    python pipelines/adaptive.py path/to/AID --budget cpu

Images a second are measured, so run it on an idle machine. Running it again only measures again.
"""

import timeit
from collections.abc import Iterator, Mapping
from pathlib import Path

import claims
import figures
import numpy as np
from experiment import Experiment, Request, Trained, main
from page import Page, accuracy, percent, winning_curve

import sceneadapt

# By name: the model, and its published training accuracy, test accuracy, steps and parameters.
PUBLISHED = {
    "VGG-16": ("vgg16", 96.15, 94.10, "200,000", "134 M"),
    "VGG-16*-A": ("vgg16-star-a", 97.56, 94.51, "240,000", "343 M"),
    "VGG-16*-B": ("vgg16-star-b", 97.89, 95.42, "150,000", "138 M"),
    "VGG-16*-C": ("vgg16-star-c", 98.11, 95.80, "100,000", "37 M"),
    "VGG-16*-D": ("vgg16-star-d", 97.20, 94.86, "80,000", "12 M"),
}


def requests(experiment: Experiment) -> dict[str, Request]:
    """Return the paper's five models, ours on their terms, and ours as users get it."""
    brief = {"size": 64, "steps": 2, "views": 1} if experiment.budget == "smoke" else {}
    shipped = Request(experiment.aid22(), "adaptive-pretrained", brief)
    return experiment.on_aid22(PUBLISHED | {"adaptive": ("adaptive",)}) | {
        "adaptive, pretrained": shipped
    }


def report(experiment: Experiment, models: Mapping[str, Trained]) -> Path:
    """Write the tables and the verdicts."""
    page = Page(experiment, "adaptive")
    published = {name: PUBLISHED.get(name, ("",) * 5) for name in models}
    page.table(
        "Table 4: accuracy (%)",
        (
            "Model",
            "Test",
            "Router",
            "Test, told the true level",
            "Published",
            "Training",
            "Published",
        ),
        [
            (
                name,
                accuracy(one),
                percent(one.test.router_accuracy) if one.test.router_accuracy else "",
                percent(*figures.share(_told(one))),
                published[name][2],
                percent(one.train_accuracy()),
                published[name][1],
            )
            for name, one in models.items()
        ],
    )
    page.table(
        "Table 4: cost",
        (
            "Model",
            "Steps to best",
            "Published",
            "Parameters",
            "At full size",
            "Published",
            "Images/s",
        ),
        [
            (
                name,
                f"{_best_step(one):,}",
                published[name][3],
                f"{one.classifier.costs()['parameters'] / 1e6:.2f} M",
                f"{_full_size(one) / 1e6:.1f} M",
                published[name][4],
                f"{_rate(one):,.0f}",
            )
            for name, one in models.items()
        ],
    )
    return page.finish(models, _claims(*(models[name] for name in PUBLISHED)))


def _told(model: Trained) -> np.ndarray:
    """Return which test images are right if only classes of their true level can be answered."""
    test, levels = model.test, model.levels()
    if test.right_if_routed_truly is not None:
        return test.right_if_routed_truly
    allowed = levels[test.truth][:, None] == levels
    return np.where(allowed, test.predictions.probabilities, -1).argmax(axis=1) == test.truth


def _best_step(model: Trained) -> int:
    rows = winning_curve(model)
    return int(max(rows, key=lambda row: row["validation_accuracy"])["step"])


def _full_size(model: Trained) -> int:
    return sceneadapt.list_models()[model.classifier.spec.name]["parameters"]


def _rate(model: Trained) -> float:
    """Return the images a second from files, router included: the median of five passes."""
    paths = model.test.predictions.paths
    return len(paths) / np.median(
        timeit.repeat(lambda: model.classifier.predict(paths), repeat=5, number=1)
    )


def _claims(plain: Trained, *stars: Trained) -> Iterator[claims.Claim]:
    def margin(better: Trained, worse: Trained) -> str:
        return f"{PUBLISHED[better.name][2] - PUBLISHED[worse.name][2]:+.1f}"

    for star in stars:
        yield claims.beats(star, plain, margin(star, plain))
    a, _, c, d = stars
    for text, other, published in (
        ("Told the true level, C beats VGG-16", plain.test.right, margin(c, plain)),
        ("Told the true level, C beats VGG-16 that is told it too", _told(plain), ""),
        (
            "Pooling the simpler levels helps: told the true level, C beats A",
            _told(a),
            margin(c, a),
        ),
        ("Pooling complex scenes hurts: told the true level, C beats D", _told(d), margin(c, d)),
    ):
        yield claims.positive_mean(text, published, 100.0 * _told(c) - 100.0 * other)
    ratio = _full_size(plain) / _full_size(d)
    text = "D has nearly nine times fewer parameters than VGG-16, at full size and without a router"
    yield claims.counted(text, "11.2", f"{ratio:.1f}", round(ratio) >= 9)
    # One run gives this no interval.
    sooner = f"{_best_step(plain) / _best_step(d):.1f}"
    yield claims.Claim("D reaches its best twice as soon as VGG-16", "2.5", sooner, claims.UNTOLD)


if __name__ == "__main__":
    main(__doc__, requests, report)
