"""Run sceneadapt and the peer in turn on the same cores, and print their ratios.

    python tools/benchmark.py DATA_DIR PEER_PYTHON PEER_SCRIPT --work DIR [--jobs standard predict]

DATA_DIR holds a manifest for each of FULL_SIZES.
The peer fine-tunes MobileNetV3-Large with timm and predicts with OpenVINO,
in an environment of its own. Figures collect in DIR/results.json, and a job that has finished there
is not run again. Keep the machine otherwise idle. `benchmark_charts.py` draws the results.
"""

import argparse
import csv
import functools
import itertools
import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

FULL_SIZES = {
    "aid150": 160,
    "ucmerced": 224,
    "rsscn7": 224,
    "eurosat4k": 128,
    "resisc45_sample": 224,
}
SIZES = (96, 128, 160, 224)  # The peer runs at those up to a set's full size.
MATCH = 0.003  # The peer's matching size is its fastest within this of our accuracy, or better.
JOBS = (
    "standard",
    "predict",
    "formats",
    "quick",
    "saved_model",
    "memory",
    "verbs",
    "explain",
    "report",
    "map",
    "best",
)
ROUNDS = 3
COMMAND = [sys.executable, "-m", "sceneadapt"]
Figures = dict[str, Any]


def run(*line: object) -> Figures:
    """Run a process. Return its wall time and peak memory, under any JSON on its last line."""
    started = time.perf_counter()
    with subprocess.Popen(
        list(map(str, line)), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as process:
        last = process.stdout.read().strip().rpartition("\n")[2]
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {' '.join(map(str, line))}")
    measured = {"seconds": time.perf_counter() - started, "megabytes": usage.ru_maxrss / 1024}
    return measured | (json.loads(last) if last.startswith("{") else {})


def in_python(job: str, *arguments: object) -> Figures:
    """Run a job of `benchmark_jobs.py` in a fresh process."""
    return run(sys.executable, Path(__file__).with_name("benchmark_jobs.py"), job, *arguments)


class Bench:
    """The jobs, and the figures that they have given so far."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self.data, self.work, self.seeds = arguments.data.resolve(), arguments.work, arguments.seeds
        self.sets, self.peer_seeds = arguments.sets, arguments.peer_seeds
        self.peer = [arguments.peer_python, arguments.peer_script]
        self.file = self.work / "results.json"
        self.results: Figures = json.loads(self.file.read_text()) if self.file.exists() else {}

    def once(self, key: str, measure: Callable[[], Figures]) -> Figures:
        """Return stored figures, or measure and store them."""
        if key not in self.results:
            self.results[key] = measure()
            self.file.write_text(json.dumps(self.results, indent=1))
        return self.results[key]

    def ours(self, name: str, effort: str) -> Figures:
        """Train and test with each seed, and return the means."""

        def measure(seed: int) -> Figures:
            manifest, out = self.data / f"{name}.csv", self.model(name, effort, seed)
            figures = run(
                *COMMAND,
                "train",
                manifest,
                "--out",
                out,
                "--effort",
                effort,
                "--seed",
                seed,
                "--overwrite",
            )
            scores = run(*COMMAND, "evaluate", out, manifest, "--json")
            return figures | {
                key: scores[key] for key in ("accuracy", "exits", "calibration_error")
            }

        seeds = self.seeds if effort == "standard" else self.seeds[:1]
        return self._over_seeds(f"train/{name}/{effort}", measure, seeds)

    def theirs(self, name: str, size: int) -> Figures:
        """The same for the peer, whose time leaves out its export and its test pass."""

        def measure(seed: int) -> Figures:
            places = self.data / f"{name}.csv", self.model(name, f"peer{size}", seed)
            return run(*self.peer, "train", *places, "--size", size, "--seed", seed)

        return self._over_seeds(f"train/{name}/peer{size}", measure, self.peer_seeds)

    def _over_seeds(self, key: str, measure: Callable[[int], Figures], seeds: list[int]) -> Figures:
        each = [self.once(f"{key}/{seed}", lambda s=seed: measure(s)) for seed in seeds]
        return {k: statistics.mean(one[k] for one in each) for k in ("seconds", "accuracy")}

    def model(self, name: str = "aid150", kind: str = "standard", seed: int | None = None) -> Path:
        """Return where a model is kept."""
        return self.work / f"{name}-{kind}-{self.seeds[0] if seed is None else seed}"

    def compare(self, name: str, effort: str) -> tuple[float, float]:
        """Print one line of training figures, and return both accuracies."""
        peer, ours = self.theirs(name, FULL_SIZES[name]), self.ours(name, effort)
        print(
            f"{effort} {name}: {ours['accuracy']:.2%} in {ours['seconds']:.0f} s; "
            f"peer {peer['accuracy']:.2%} in {peer['seconds']:.0f} s; "
            f"time ratio {ours['seconds'] / peer['seconds']:.2f}"
        )
        return ours["accuracy"], peer["accuracy"]

    def standard(self) -> None:
        """Default training on every set."""
        gaps = [a - b for a, b in (self.compare(name, "standard") for name in self.sets)]
        print(f"standard, mean accuracy: {100 * statistics.mean(gaps):+.2f} points")

    def quick(self) -> None:
        """Heads alone."""
        for name in self.sets:
            self.compare(name, "quick")

    def best(self) -> None:
        """The longest effort."""
        pairs = [self.compare(name, "best") for name in self.sets]
        fall = statistics.mean(1 - (1 - a) / (1 - b) for a, b in pairs)
        print(f"best, mean fall in errors: {fall:.0%}")

    def predict(self) -> None:
        """Images a second from files, after start-up, against the peer at each of its sizes."""
        for name in self.sets:
            accuracy = self.ours(name, "standard")["accuracy"]
            sizes = {s: self.theirs(name, s)["accuracy"] for s in SIZES if s <= FULL_SIZES[name]}
            manifest = self.data / f"{name}.csv"
            rates = self.once(
                f"predict/{name}", functools.partial(self._rates, name, manifest, sizes)
            )
            matching = min((s for s in sizes if sizes[s] >= accuracy - MATCH), default=max(sizes))
            print(
                f"predict {name}: {rates['ours']:.0f} images/s, {rates['off']:.0f} at the fullest"
            )
            for size, own in sizes.items():
                rate = rates[f"peer{size}"]
                print(
                    f"  peer at {size} px{' (matching)' * (size == matching)}: {rate:.0f} images/s "
                    f"at {own:.2%}; ours is {rates['ours'] / rate:.2f} times that"
                )

    def formats(self) -> None:
        """The rates on `ucmerced`'s test images, saved again as uncompressed TIFF and as PNG."""
        for suffix in ("tif", "png"):

            def measure(suffix: str = suffix) -> Figures:
                manifest = self.work / f"as-{suffix}.csv"
                in_python("convert", self.data / "ucmerced.csv", manifest, suffix)
                return self._rates("ucmerced", manifest, [224])

            rates = self.once(f"formats/{suffix}", measure)
            print(f"{suffix}: {rates['ours']:.0f} images/s; peer {rates['peer224']:.0f}")

    def _rates(self, name: str, manifest: Path, sizes: Iterable[int]) -> Figures:
        """Return the median of rounds that are taken in turn."""
        with manifest.open() as file:
            images = sum(row["split"] == "test" for row in csv.DictReader(file))
        repeat = math.ceil(1500 / images)
        kinds = {
            "ours": functools.partial(
                in_python, "rate", self.model(name), manifest, 2 * repeat, "on"
            ),
            "off": functools.partial(in_python, "rate", self.model(name), manifest, repeat, "off"),
        }
        for size in sizes:
            places = manifest, self.model(name, f"peer{size}", self.peer_seeds[0])
            kinds[f"peer{size}"] = functools.partial(
                run, *self.peer, "predict", *places, "--repeat", repeat
            )
        rounds = [{kind: measure() for kind, measure in kinds.items()} for _ in range(ROUNDS)]
        return {k: statistics.median(one[k]["images_per_second"] for one in rounds) for k in kinds}

    def saved_model(self) -> None:
        """The export with early exit on and off, and its agreement with `predict`."""

        def measure() -> Figures:
            base = self.work / "serving"
            shutil.rmtree(base, ignore_errors=True)
            export = run(*COMMAND, "export", self.model(), "--out", base)
            run(*COMMAND, "export", self.model(), "--out", base, "--no-early-exit")
            found = in_python("saved_model", self.model(), self.data / "aid150.csv", base)
            return found | {"export_seconds": export["seconds"]}

        found = self.once("saved_model", measure)
        print(
            f"SavedModel: {found['on']:.0f} images/s, {found['on'] / found['off']:.2f} times "
            f"{found['off']:.0f} with early exit off; it and predict agree on "
            f"{found['agreement']:.2%}; export takes {found['export_seconds']:.0f} s"
        )
        for format in ("onnx", "litert"):
            line = [
                *COMMAND,
                "export",
                self.model(),
                "--format",
                format,
                "--out",
                self.work / format,
            ]
            seconds = self.once(f"export/{format}", lambda line=line: run(*line))["seconds"]
            print(f"export to {format}: {seconds:.0f} s")

    def files(self, count: int) -> Path:
        """Return a folder of class folders with `count` links to images of `aid150`."""
        folder = self.work / f"files-{count}"
        if not folder.exists():
            with (self.data / "aid150.csv").open() as file:
                rows = sorted(csv.DictReader(file), key=lambda row: row["split"] != "test")
            for number, row in zip(range(count), itertools.cycle(rows)):
                (folder / row["label"]).mkdir(parents=True, exist_ok=True)
                (folder / row["label"] / f"{number}.jpg").symlink_to(self.data / row["path"])
        return folder

    def memory(self) -> None:
        """The peak memory of `predict` as its input grows."""
        for count in (2_000, 100_000):
            line = [
                *COMMAND,
                "predict",
                self.model(),
                self.files(count),
                "--out",
                self.work / "found.csv",
                "--overwrite",
            ]
            found = self.once(f"memory/{count}", lambda line=line: run(*line))
            print(f"predict {count:,} files: {found['megabytes']:.0f} MB, {found['seconds']:.1f} s")

    def verbs(self) -> None:
        """Each verb as a whole process and as a call, on one image and on 10,000."""
        print(
            f"--help: {self.once('verbs/help', lambda: run(*COMMAND, '--help'))['seconds']:.2f} s"
        )
        for verb, count in itertools.product(
            ("predict", "evaluate", "data", "explain"), (1, 10_000)
        ):
            given = self.model(), self.files(count)
            arguments = {
                "predict": given,
                "evaluate": (*given, "--split", "all"),
                "data": given[1:],
                "explain": (*given, "--out", self.work / f"verb-maps-{count}"),
            }[verb]
            whole = self.once(
                f"verbs/{verb}/{count}/cli", lambda v=verb, a=arguments: run(*COMMAND, v, *a)
            )
            call = self.once(
                f"verbs/{verb}/{count}/python", lambda v=verb, g=given: in_python(v, *g)
            )
            print(
                f"{verb} {count:,}: command {whole['seconds']:.2f} s, call {call['seconds']:.3f} s"
            )

    def explain(self) -> None:
        """The default maps: their rate with files written, their memory, and their faithfulness."""
        for count in (1, 500, 2_000):
            out = self.work / f"maps-{count}"
            found = self.once(
                f"explain/{count}",
                lambda c=count, o=out: run(
                    *COMMAND, "explain", self.model(), self.files(c), "--out", o
                ),
            )
            rate = (count - 1) / (found["seconds"] - self.results["explain/1"]["seconds"] or 1)
            print(
                f"explain {count:,}: {found['seconds']:.1f} s, {rate:.0f} images/s after start-up, "
                f"{found['megabytes']:.0f} MB"
            )
        falls = self.once(
            "faithfulness",
            lambda: in_python("faithfulness", self.model("ucmerced"), self.data / "ucmerced.csv"),
        )
        print(
            f"faithfulness on ucmerced: hottest {falls['hottest']:.3f}, random "
            f"{falls['random']:.3f}, standard error {falls['standard_error']:.3f}"
        )

    def report(self) -> None:
        """What `--report` adds to `evaluate`."""
        for name in ("aid150", "resisc45_sample"):
            line, page = (
                [*COMMAND, "evaluate", self.model(name), self.data / f"{name}.csv"],
                self.work / f"{name}.html",
            )
            plain = self.once(f"report/{name}/without", lambda line=line: run(*line))
            full = self.once(
                f"report/{name}/with",
                lambda line=line, page=page: run(*line, "--report", page, "--overwrite"),
            )
            print(
                f"report {name}: adds {full['seconds'] - plain['seconds']:.1f} s, "
                f"{page.stat().st_size / 1e6:.2f} MB"
            )

    def map(self) -> None:
        """A mosaic of test scenes, 20,000 px a side, against `predict` on those scenes' files."""
        manifest = self.data / "aid150.csv"
        files = self.once("map/files", lambda: in_python("rate", self.model(), manifest, 3, "on"))
        for layout in ("tiled", "striped"):

            def measure(layout: str = layout) -> Figures:
                raster = self.work / "mosaic.tif"
                made = in_python("mosaic", manifest, raster, layout)
                found = run(
                    *COMMAND,
                    "map",
                    self.model(),
                    raster,
                    "--out",
                    self.work / "map.tif",
                    "--overwrite",
                    *("--stride", 150),
                )
                raster.unlink()
                return found | {"images_per_second": made["tiles"] / found["seconds"]}

            found = self.once(f"map/{layout}", measure)
            ratio = found["images_per_second"] / files["images_per_second"]
            print(
                f"map {layout}: {found['seconds']:.1f} s, {found['megabytes']:.0f} MB, "
                f"{found['images_per_second']:.0f} tiles/s with start-up, {ratio:.0%} of predict's "
                "rate"
            )


def main() -> None:
    """Run the jobs that were asked for."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    for name in ("data", "peer_python", "peer_script"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--sets", nargs="+", choices=FULL_SIZES, default=list(FULL_SIZES))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2], help="Of `standard`.")
    parser.add_argument("--peer-seeds", nargs="+", type=int, default=[0])
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    sys.stdout.reconfigure(line_buffering=True)
    bench = Bench(arguments)
    for job in arguments.jobs:
        getattr(bench, job)()


if __name__ == "__main__":
    main()
