"""The report's charts, as SVG that lives inside the page."""

import base64
import io
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from sceneadapt.evaluation.budgets import Tradeoff
from sceneadapt.reports.drawing import drawing

_MAIN, _SECOND, _GUIDE = "#1b6ca8", "#c8551b", "#999999"


def _chart(draw: Callable[[Axes], object], **settings: object) -> str:
    with drawing(4.4, 3.1) as figure:
        axes = figure.subplots()
        draw(axes)
        axes.set(**settings)
        axes.grid(alpha=0.2)
        figure.savefig(file := io.BytesIO(), format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()


def learning_curve(history: Sequence[Mapping[str, float]], measure: str) -> str:
    """Draw `loss` or `accuracy` by step, with a pair of lines for each learning rate."""

    def draw(axes: Axes) -> None:
        rates = list(dict.fromkeys(row["learning_rate"] for row in history))
        for number, rate in enumerate(rates):
            rows = [row for row in history if row["learning_rate"] == rate]
            for prefix, name, style in (
                ("", "training", "--"),
                ("validation_", "validation", ".-"),
            ):
                colour = f"C{number}" if len(rates) > 1 else _MAIN if prefix else _SECOND
                label = f"{name} at {rate:g}" if len(rates) > 1 else name
                axes.plot(
                    [row["step"] for row in rows],
                    [row[prefix + measure] for row in rows],
                    style,
                    color=colour,
                    label=label,
                )
        axes.legend(frameon=False, fontsize="small")
        if measure == "accuracy":
            axes.yaxis.set_major_formatter(PercentFormatter(1))

    return _chart(draw, xlabel="Step", ylabel=measure.capitalize())


def reliability_diagram(bins: np.ndarray) -> str:
    """Draw `Evaluation.reliability`, each point's area growing with its count."""
    counts, confidence, accuracy = bins.T

    def draw(axes: Axes) -> None:
        axes.plot((0, 1), (0, 1), "--", color=_GUIDE)
        axes.scatter(
            confidence, accuracy, 12 + 150 * np.sqrt(counts / counts.max()), _MAIN, clip_on=False
        )

    return _chart(draw, xlabel="Confidence", ylabel="Accuracy", xlim=(0, 1.02), ylim=(0, 1.02))


def cost_curve(points: Sequence[Tradeoff]) -> str:
    """Draw accuracy against cost, naming the smallest budget that reaches each point."""

    def draw(axes: Axes) -> None:
        axes.plot([one.cost for one in points], [one.accuracy for one in points], "o-", color=_MAIN)
        for one in {one.cost: one for one in reversed(points)}.values():
            axes.annotate(
                f"{one.budget:g}",
                (one.cost, one.accuracy),
                (5, -11),
                textcoords="offset points",
                size="small",
            )
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.margins(0.15)

    return _chart(
        draw,
        xlabel="Pixels looked at, relative to the fullest look",
        ylabel="Accuracy",
        xlim=(0, None),
    )
