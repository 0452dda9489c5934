"""The report's charts, as SVG that lives inside the page."""

import base64
import io
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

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


def _in_percent(axes: Axes) -> None:
    """Label the y axis in percent, with no tick past 100."""
    low, high = axes.get_ylim()
    low, high = max(0, min(low, high - 0.01)), min(1, high)
    axes.set_yticks([one for one in MaxNLocator(5).tick_values(low, high) if 0 <= one <= 1 + 1e-9])
    axes.set_ylim(low - 0.04 * (high - low), high + 0.04 * (high - low))
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def _capitalised(name: str) -> str:
    return name[0].upper() + name[1:]


def learning_curve(history: Sequence[Mapping[str, float]], measure: str, title: str) -> str:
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
            _in_percent(axes)

    return _chart(draw, xlabel="Step", ylabel=_capitalised(title))


def reliability_diagram(bins: np.ndarray) -> str:
    """Draw `Evaluation.reliability`, each point's area growing with its count."""
    counts, confidence, accuracy = bins.T

    def draw(axes: Axes) -> None:
        axes.plot((0, 1), (0, 1), "--", color=_GUIDE)
        axes.scatter(
            confidence, accuracy, 12 + 150 * np.sqrt(counts / counts.max()), _MAIN, clip_on=False
        )

    return _chart(
        draw, xlabel="Confidence", ylabel="Share that were right", xlim=(0, 1.02), ylim=(0, 1.02)
    )


def cost_curve(points: Sequence[Tradeoff], credit_name: str) -> str:
    """Draw credit against cost. A point's budget is named unless that would cover another's."""
    widest = 1.15 * max(one.cost for one in points)

    def draw(axes: Axes) -> None:
        axes.plot([one.cost for one in points], [one.credit for one in points], "o-", color=_MAIN)
        axes.margins(y=0.3)
        _in_percent(axes)
        named = np.inf
        for one in points:  # From the dearest to the cheapest.
            if named - one.cost > widest / 10:
                named, place = one.cost, (one.cost, one.credit)
                axes.annotate(
                    f"{one.budget:g}", place, (4, -12), textcoords="offset points", size="small"
                )

    return _chart(
        draw,
        xlabel="Pixels looked at, relative to the full image",
        ylabel=_capitalised(credit_name),
        xlim=(0, widest),
    )
