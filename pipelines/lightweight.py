"""Lightweight: MobileNetV1 against four baselines (Sun, Zhao and Liu, Table 1).

    python pipelines/lightweight.py path/to/NWPU-RESISC45 --budget cpu

Any folder of class folders will do. Only MobileNetV1's published row is known, and the order.
"""

import itertools
from collections.abc import Iterator, Mapping
from pathlib import Path

import claims
from experiment import MOBILENET, Experiment, Request, Trained, main
from page import Page, accuracy, percent

import sceneadapt

MODELS = {  # In the paper's order, best first.
    "MobileNetV1": "mobilenet-v1",
    "ResNet-18": "resnet18",
    "VGG9": "vgg9",
    "AlexNet": "alexnet",
    "LeNet": "lenet",
}
PUBLISHED = ("MobileNetV1, published", 91.16, 90.96, 91.16, "3.25 M", "587.9 M")
COSTS = {"parameters": "parameters", "multiply_adds": "multiply-adds"}


def requests(experiment: Experiment) -> dict[str, Request]:
    """Return the five models."""
    data = experiment.options.data
    return {name: experiment.request(data, MOBILENET, model) for name, model in MODELS.items()}


def report(experiment: Experiment, models: Mapping[str, Trained]) -> Path:
    """Write the table and the verdicts."""
    page = Page(experiment, "lightweight")
    page.table(
        "Table 1",
        ("Model", "Accuracy (%)", "Kappa (%)", "F1 (%)", "Parameters", "Multiply-adds"),
        [*map(_row, models.values()), PUBLISHED],
    )
    first, *others = models.values()
    pairs = [(first, other) for other in others] + list(itertools.pairwise(others))
    return page.finish(models, [*(claims.beats(*pair, "above 0") for pair in pairs), *_costs()])


def _row(model: Trained) -> tuple[str, ...]:
    test, costs = model.test, model.classifier.costs()
    scores = (percent(getattr(test, name), *ends) for name, ends in test.intervals().items())
    return model.name, accuracy(model), *scores, *(f"{costs[key] / 1e6:.2f} M" for key in COSTS)


def _costs() -> Iterator[claims.Claim]:
    own, other = map(sceneadapt.list_models().get, ("mobilenet-v1", "resnet18"))
    for (key, words), published in zip(COSTS.items(), PUBLISHED[-2:], strict=True):
        yield claims.counted(
            f"At full size MobileNetV1 has fewer {words} than ResNet-18",
            published,
            f"{own[key] / 1e6:,.2f} M against {other[key] / 1e6:,.2f} M",
            own[key] < other[key],
        )


if __name__ == "__main__":
    main(__doc__, requests, report)
