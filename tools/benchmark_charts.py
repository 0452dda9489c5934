"""Draw the benchmark's results.

python tools/benchmark_charts.py WORK/results.json docs/images
"""

import json
import sys
from pathlib import Path

from matplotlib.figure import Figure

SETS = ("aid150", "ucmerced")
OURS, PEER = "#1b6ca8", "#c8551b"
Points = dict[str, tuple[float, float]]


def chart(points: dict[str, Points], x_label: str, path: Path) -> None:
    """Draw a panel for each set, with each run as a labelled point."""
    figure = Figure(figsize=(9, 3.3), layout="constrained")
    for axes, (name, runs) in zip(figure.subplots(1, len(points)), points.items(), strict=True):
        for label, (x, accuracy) in runs.items():
            colour, marker = (PEER, "s") if "peer" in label else (OURS, "o")
            axes.plot(x, 100 * accuracy, marker, color=colour)
            offset = (0, -13) if "peer" in label else (0, 6)
            axes.annotate(
                label,
                (x, 100 * accuracy),
                offset,
                textcoords="offset points",
                ha="center",
                color=colour,
                size=9,
            )
        axes.margins(0.25)
        axes.set(title=name, xlabel=x_label, ylabel="Test accuracy (%)", xlim=0)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.2)
    figure.savefig(path, dpi=100)


def main(results_file: str, folder: str) -> None:
    """Write `training.png` and `prediction.png`."""
    results = json.loads(Path(results_file).read_text())
    labels = {"peer1": "peer, 1 epoch", "peer5": "peer, 5 epochs"}
    training = {
        name: {
            labels.get(kind, kind): (one["seconds"], one["accuracy"])
            for kind in ("quick", "standard", "best", *labels)
            if (one := results.get(f"train/{name}/{kind}/0"))
        }
        for name in SETS
    }
    prediction = {
        name: {
            kind.replace("ours", "standard"): (one["images_per_second"], one["accuracy"])
            for kind, one in results[f"predict/{name}"].items()
        }
        for name in SETS
    }
    chart(training, "Training time (s)", Path(folder, "training.png"))
    chart(prediction, "Images a second", Path(folder, "prediction.png"))


if __name__ == "__main__":
    main(*sys.argv[1:])
