"""The pipelines' charts and contact sheets."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from experiment import LEVELS, Trained
from matplotlib.figure import Figure
from matplotlib.image import imread
from scipy.stats import binomtest


def by_class(
    series: Mapping[str, Sequence[float]], classes: Sequence[str], levels: np.ndarray, label: str
) -> Figure:
    """Return bars of one percentage a class for each series, in a panel for each level."""
    figure = Figure((11, 3.8), layout="constrained")
    counts = [np.sum(levels == level) for level in LEVELS]
    panels = figure.subplots(1, 3, sharey=True, width_ratios=counts)
    width = 0.8 / len(series)
    for axes, level in zip(panels, LEVELS, strict=True):
        members = np.flatnonzero(levels == level)
        places = np.arange(len(members))
        for number, (name, values) in enumerate(series.items()):
            offset = (number + 0.5) * width - 0.4
            axes.bar(places + offset, np.take(values, members), width, label=name)
        names = [classes[index] for index in members]
        axes.set_xticks(places, names, rotation=40, ha="right", parse_math=False)
        axes.set(title=f"{level} complexity", ylim=(0, 100))
    panels[0].set_ylabel(label)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure


def accuracy_by_class(models: Sequence[Trained]) -> Figure:
    """Return each model's test accuracy on each class of AID-22."""
    classes = models[0].classifier.classes
    series = {one.name: [100 * one.test.classes[c]["recall"] for c in classes] for one in models}
    return by_class(series, classes, models[0].levels(), "test accuracy (%)")


def accuracy_by_level(models: Sequence[Trained]) -> Figure:
    """Return a line for each level through the models' accuracies, with 95% intervals."""
    figure = Figure((6, 3.8), layout="constrained")
    axes = figure.subplots()
    for number, level in enumerate(LEVELS):
        middle, low, high = 100 * np.transpose([level_accuracy(one, level) for one in models])
        places = np.arange(len(models)) + 0.04 * (number - 1)
        axes.errorbar(places, middle, (middle - low, high - middle), fmt="o-", label=level)
    axes.set_xticks(range(len(models)), [one.name for one in models])
    axes.set(ylabel="test accuracy (%)", xlim=(-0.4, len(models) - 0.6))
    figure.legend(loc="outside upper center", ncols=3, title="complexity")
    return figure


def share(right: np.ndarray) -> tuple[float, float, float]:
    """Return the share of true values, and the ends of its 95% Wilson interval."""
    low, high = binomtest(int(right.sum()), len(right)).proportion_ci(method="wilson")
    return right.mean(), min(low, right.mean()), max(high, right.mean())


def level_accuracy(model: Trained, level: str) -> tuple[float, float, float]:
    """Return a model's test accuracy on one level, as `share` gives it."""
    return share(model.test.right[model.levels()[model.test.truth] == level])


def curves(histories: Mapping[str, Sequence[Mapping[str, float]]]) -> Figure:
    """Return each model's validation accuracy as it learned."""
    figure = Figure((7.5, 3.8), layout="constrained")
    axes = figure.subplots()
    for name, rows in histories.items():
        accuracies = [100 * row["validation_accuracy"] for row in rows]
        axes.plot([row["step"] for row in rows], accuracies, label=name)
    axes.set(xlabel="step", ylabel="validation accuracy (%)")
    figure.legend(loc="outside right upper")
    return figure


def sheet(pictures: Sequence[tuple[str, Path]], columns: int, inches: float = 1.8) -> Figure:
    """Return titled pictures in rows, each `inches` wide."""
    images = [imread(path) for _, path in pictures]
    rows = -(-len(images) // columns)
    tall = max(image.shape[0] / image.shape[1] for image in images) * inches + 0.3
    figure = Figure((columns * inches, rows * tall), layout="constrained")
    for number, ((title, _), image) in enumerate(zip(pictures, images, strict=True), 1):
        axes = figure.add_subplot(rows, columns, number, anchor="N")
        axes.imshow(image)
        axes.set_title(title, fontsize=9, parse_math=False)
        axes.set_axis_off()
    return figure
