"""Draw the benchmark's accuracy against its rate.

python tools/benchmark_charts.py WORK/results.json docs/images/prediction.png
"""

import json
import statistics
import sys
from pathlib import Path

from matplotlib.figure import Figure

OURS, PEER = "#1b6ca8", "#c8551b"


def main(results_file: str, path: str) -> None:
    """Draw a panel for each set, with the peer's curve over its sizes."""
    results = json.loads(Path(results_file).read_text())
    names = [key.partition("/")[2] for key in results if key.startswith("predict/")]

    def accuracy(name: str, kind: str) -> float:
        runs = (one for key, one in results.items() if key.startswith(f"train/{name}/{kind}/"))
        return 100 * statistics.mean(one["accuracy"] for one in runs)

    figure = Figure(figsize=(10, 5.6), layout="constrained")
    panels = figure.subplots(2, 3).ravel()
    for axes, name in zip(panels, names, strict=False):
        rates = results[f"predict/{name}"]
        curve = {kind[4:]: (rates[kind], accuracy(name, kind)) for kind in rates if "peer" in kind}
        axes.plot(*zip(*curve.values(), strict=True), "s-", color=PEER, label="The peer, by size")
        for size, point in curve.items():
            axes.annotate(size, point, (-4, -13), textcoords="offset points", color=PEER, size=9)
        axes.plot(rates["ours"], accuracy(name, "standard"), "o", color=OURS, label="sceneadapt")
        axes.margins(0.2)
        axes.set(title=name, xlabel="Images a second", ylabel="Test accuracy (%)", xlim=0)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.2)
    for axes in panels[len(names) :]:
        axes.set_axis_off()
    panels[-1].legend(*panels[0].get_legend_handles_labels(), loc="center", frameon=False)
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    main(*sys.argv[1:])
