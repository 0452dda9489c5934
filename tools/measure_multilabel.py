"""Measure several labels an image on UC Merced. Keep the machine otherwise idle."""

import statistics
from pathlib import Path

from benchmark import COMMAND, in_python, run
from measuring import main

SEVERAL, ONE = "ucmerced_multilabel.csv", "ucmerced.csv"


def trained(manifest: Path, out: Path, effort: str, seed: int) -> None:
    """Train a model, and print its time and its test scores with early exit on and off."""
    settings = "--effort", effort, "--seed", seed, "--overwrite"
    seconds = run(*COMMAND, "train", manifest, "--out", out, *settings)["seconds"]
    line = *COMMAND, "evaluate", out, manifest, "--json"
    on, off = run(*line), run(*line, "--no-early-exit")
    names = [name for name in ("mean_average_precision", "image_f1", "accuracy") if name in on]
    scores = ", ".join(f"{name} {on[name]:.2%} and {off[name]:.2%}" for name in names)
    print(f"{manifest.stem} {effort} {seed}: {seconds:.0f} s; {scores}; {on['exits']}")


def standard(data: Path, work: Path) -> None:
    """Three seeds, the same images with one label each, and the rate of the first model."""
    for name, seed in ((SEVERAL, 0), (ONE, 0), (SEVERAL, 1), (SEVERAL, 2)):
        trained(data / name, work / f"{name}-{seed}", "standard", seed)
    given = "rate", work / f"{SEVERAL}-0", data / SEVERAL, 4
    rounds = [[in_python(*given, early) for early in ("on", "off")] for _ in range(3)]
    on, off = (statistics.median(one[i]["images_per_second"] for one in rounds) for i in (0, 1))
    print(f"rate: {on:.0f} images/s, {on / off:.2f} times {off:.0f} with early exit off")


def best(data: Path, work: Path) -> None:
    """One seed of the longest effort."""
    trained(data / SEVERAL, work / "best", "best", 0)


if __name__ == "__main__":
    main(__doc__, standard, best)
