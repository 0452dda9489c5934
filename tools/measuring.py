"""What the `measure_*.py` tools share."""

import argparse
import csv
import sys
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path

Row = dict[str, str]
Job = Callable[[Path, Path], None]  # Given the folder of data and one to work in.


def read_rows(manifest: Path, split: str | None = None) -> list[Row]:
    """Return a manifest's rows, with absolute paths."""
    with manifest.open() as file:
        rows = [row for row in csv.DictReader(file) if split in (None, row.get("split"))]
    return [row | {"path": str(manifest.parent / row["path"])} for row in rows]


def write_rows(manifest: Path, rows: Iterable[Row]) -> Path:
    """Write a manifest, and return its path."""
    with manifest.open("w", newline="") as file:
        writer = csv.DictWriter(file, ("path", "label", "split"), extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
    return manifest


def main(description: str | None, *jobs: Job) -> None:
    """Run the jobs that the command line asks for."""
    by_name = {job.__name__: job for job in jobs}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--jobs", nargs="+", choices=by_name, default=list(by_name))
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    sys.stdout.reconfigure(line_buffering=True)
    warnings.simplefilter("ignore")
    for name in arguments.jobs:
        by_name[name](arguments.data.resolve(), arguments.work.resolve())
