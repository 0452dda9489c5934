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


def main() -> None:
    """Write the manifest."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("aid", help="AID's folder")
    parser.add_argument("manifest", help="the CSV file to write")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with GROUPS.open() as file:
        classes = [row["class"] for row in csv.DictReader(file)]
    try:
        count = sceneadapt.make_manifest(
            arguments.aid,
            arguments.manifest,
            classes=classes,
            per_class=PER_CLASS,
            seed=arguments.seed,
        )
    except sceneadapt.SceneAdaptError as error:
        parser.exit(2, f"Error: {error}\n")
    print(
        f"Wrote {count:,} images of {len(classes)} classes to {arguments.manifest}", file=sys.stderr
    )


if __name__ == "__main__":
    main()
