"""Class scores as bars, beside example images of each level."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sceneadapt.data.scenes import Scene
from sceneadapt.reports.drawing import LEVEL_COLOURS, drawing, shortened
from sceneadapt.reports.pictures import preview

EXAMPLES = 4


def draw_complexity(
    path: Path,
    classes: Mapping[str, Mapping[str, Any]],
    examples: Mapping[str, Sequence[tuple[Scene, str]]],
) -> None:
    """Write the chart.

    Args:
        path: A PNG file.
        classes: Each class's `score` and `level`, simplest first.
        examples: By level, up to `EXAMPLES` files, each with its caption.
    """
    with drawing(12, min(60, max(6, 0.22 * len(classes) + 1))) as figure:
        left, right = figure.subfigures(1, 2, squeeze=False, width_ratios=(2, 3))[0]
        axes = left.subplots()
        colours = [LEVEL_COLOURS[one["level"]] for one in classes.values()]
        axes.barh(
            range(len(classes)),
            [one["score"] - 1 for one in classes.values()],
            left=1,
            color=colours,
        )
        axes.set_yticks(range(len(classes)), map(shortened, classes))
        axes.set(
            xlim=(1, 10), ylim=(len(classes) - 0.4, -0.6), xlabel="Mean complexity of the class"
        )
        rows = right.subfigures(len(examples), 1, squeeze=False)[:, 0]
        for row, (level, files) in zip(rows, examples.items(), strict=True):
            row.suptitle(level, color=LEVEL_COLOURS[level], weight="bold")
            for place, cell in enumerate(row.subplots(1, EXAMPLES)):
                cell.set_axis_off()
                if place < len(files):
                    cell.imshow(preview(files[place][0], 192))
                    cell.set_title(files[place][1], size=9)
        figure.savefig(path, dpi=100)
