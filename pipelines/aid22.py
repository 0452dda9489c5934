"""Build AID-22, the scene complexity paper's data set, from a folder of AID's class folders.

    python pipelines/aid22.py path/to/AID aid22.csv

It writes a manifest of the 22 classes in `aid22_groups.csv`, with up to 360 images each, split
3:1:1. AID is the work of Xia et al. (IEEE TGRS, 2017). The levels of `port` and `square` in that
file are a reconstruction: see docs/complexity.md.
"""

import argparse
import csv
import sys
from pathlib import Path

import sceneadapt

GROUPS = Path(__file__).with_name("aid22_groups.csv")
PER_CLASS = 360


def class_levels() -> dict[str, str]:
    """Return the complexity level of each class, simplest first."""
    with GROUPS.open(encoding="utf-8") as file:
        return {row["class"]: row["level"] for row in csv.DictReader(file)}


def write_aid22(aid: Path, manifest: Path, seed: int) -> int:
    """Write the manifest, and return how many images it lists."""
    classes = list(class_levels())
    return sceneadapt.make_manifest(aid, manifest, classes=classes, per_class=PER_CLASS, seed=seed)


def main() -> None:
    """Run the command."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("aid", type=Path, help="AID's folder")
    parser.add_argument("manifest", type=Path, help="the CSV file to write")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    try:
        count = write_aid22(arguments.aid, arguments.manifest, arguments.seed)
    except sceneadapt.SceneAdaptError as error:
        parser.exit(2, f"Error: {error}\n")
    print(f"Wrote {count:,} images to {arguments.manifest}", file=sys.stderr)


if __name__ == "__main__":
    main()
