"""Put training and prediction through what production does to them, on real data.

    python tools/soak.py DATA_DIR --work DIR [kills] [teams] [large] [threads]

DATA_DIR holds `ucmerced.csv` and `aid150`. `large` is timed, so give it an idle machine. The
results are in docs/scaling.md.
"""

import argparse
import itertools
import json
import os
import random
import shutil
import socket
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np

import sceneadapt

COMMAND = [sys.executable, "-m", "sceneadapt"]
ON_TWO_DEVICES = """
import tensorflow as tf
(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
from sceneadapt.cli import main
main()
"""
# What appears in a run while each kind of file is being written.
WRITES = {
    "writing a checkpoint": "checkpoints/.partial-*/*",
    "writing the model": "checkpoints/draft/model/*",
    "moving the results in": "checkpoints/[rm][eo][av]*",
}


def start(*line: object, **environment: str) -> subprocess.Popen:
    """Start a process whose output is dropped."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return subprocess.Popen(list(map(str, line)), env=os.environ | environment, **quiet)


def finish(*processes: subprocess.Popen) -> None:
    """Wait for processes that must succeed."""
    if any([process.wait() for process in processes]):  # noqa: C419
        raise RuntimeError(f"{processes[0].args} failed")


def wait_for_new(folder: Path, pattern: str, process: subprocess.Popen) -> None:
    """Return as soon as a running process makes a path that matches."""
    before = set(folder.glob(pattern))
    while process.poll() is None and not set(folder.glob(pattern)) - before:
        time.sleep(0.0005)


def same_run(first: Path, second: Path, data: Path) -> bool:
    """Whether two runs have the same history and give the very same probabilities."""
    one, other = (sceneadapt.evaluate(run, data, progress=False) for run in (first, second))
    return sceneadapt.load(first).history == sceneadapt.load(second).history and np.array_equal(
        one.predictions.probabilities, other.predictions.probabilities
    )


def kills(data: Path, work: Path) -> None:
    """Kill runs twenty times in all, and compare each with an unbroken one."""
    scenes = data / "ucmerced.csv"
    (recipe := work / "recipe.yaml").write_text("{size: 64, views: 1, epochs: 4, keep_best: true}")
    line = [*COMMAND, "train", scenes, "--recipe", recipe, "--out"]
    began = time.monotonic()
    finish(start(*line, work / "whole"))
    length, chance, done = time.monotonic() - began, random.Random(0), Counter()
    for number in itertools.count():
        out, last = work / f"broken-{number}", list(WRITES)[1 + number % 2]
        for moment in (*chance.sample(["at random", "at random", "writing a checkpoint"], 3), last):
            process = start(*line, out)
            if moment in WRITES:
                wait_for_new(out, WRITES[moment], process)
            else:
                time.sleep(chance.uniform(0, 0.8 * length))
            process.kill()
            done[moment] += process.wait() < 0
        finish(start(*line, out, "--reuse"))
        print(
            f"Run {number}: same as unbroken: {same_run(work / 'whole', out, scenes)}", flush=True
        )
        if done.total() >= 20:
            return print(f"Kills: {dict(done)}")


def teams(data: Path, work: Path) -> None:
    """Train on one device, on two, on two workers, and on two of which one is killed."""
    scenes = data / "ucmerced.csv"
    line = ["train", scenes, "--size", 128, "--out"]

    def workers(out: Path) -> list[subprocess.Popen]:
        with (
            socket.create_server(("127.0.0.1", 0)) as a,
            socket.create_server(("127.0.0.1", 0)) as b,
        ):
            cluster = {"worker": [f"127.0.0.1:{one.getsockname()[1]}" for one in (a, b)]}
        configs = ({"cluster": cluster, "task": {"type": "worker", "index": n}} for n in (0, 1))
        return [start(*COMMAND, *line, out, TF_CONFIG=json.dumps(one)) for one in configs]

    finish(start(*COMMAND, *line, work / "one device"))
    finish(start(sys.executable, "-c", ON_TWO_DEVICES, *line, work / "two devices"))
    finish(*workers(work / "two workers"))
    for name in ("one device", "two devices", "two workers"):
        accuracy = sceneadapt.evaluate(work / name, scenes, progress=False).accuracy
        print(f"{name}: {accuracy:.2%} {sceneadapt.load(work / name).provenance}", flush=True)
    chief, other = workers(work / "killed")
    wait_for_new(work / "killed", "checkpoints/*.safetensors", chief)
    other.kill()
    print(f"With a worker killed, the chief exits with status {chief.wait()}")
    finish(*workers(work / "killed"))
    print(f"Resumed, same as unbroken: {same_run(work / 'two workers', work / 'killed', scenes)}")


def large(data: Path, work: Path) -> None:
    """Train at `quick` on aid150, and on ten synthetic variants of each of its images."""

    def vary(path: Path) -> None:
        image = cv2.imread(str(path))
        (folder := work / "images" / path.parent.name).mkdir(parents=True, exist_ok=True)
        for number in range(10):
            variant = np.rot90(image[::-1] if number & 4 else image, number) // (1 + number // 8)
            cv2.imwrite(str(folder / f"{path.stem}-{number}.jpg"), variant)

    with ThreadPoolExecutor() as pool:
        list(pool.map(vary, data.glob("aid150/*/*")))
    for name, images in (("10,000", data / "aid150"), ("100,000", work / "images")):
        began = time.monotonic()
        process = start(*COMMAND, "train", images, "--effort", "quick", "--out", work / name)
        _, status, used = os.wait4(process.pid, 0)
        seconds = time.monotonic() - began
        print(f"{name} images: {seconds:.0f} s, {used.ru_maxrss / 2**20:.2f} GB, status {status}")
    shutil.rmtree(work / "images")


def threads(data: Path, _: Path) -> None:
    """Make 100,000 predictions from four threads, in calls of 1 to 100 files."""
    classifier = sceneadapt.load(Path(__file__).parents[1] / "saved_models/ucmerced")
    files, chance = np.array(sorted(map(str, data.glob("aid150/*/*")))), np.random.default_rng(0)
    alone = classifier.predict(files).probabilities

    def differing(rows: np.ndarray) -> int:
        return (classifier.predict(files[rows]).probabilities != alone[rows]).any(axis=1).sum()

    with ThreadPoolExecutor(4) as pool:
        for done in range(len(files), 100_001, len(files)):
            ends = np.cumsum(chance.integers(1, 101, len(files)))
            calls = np.split(chance.permutation(len(files)), ends[ends < len(files)])
            count = sum(pool.map(differing, calls))
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            megabytes = pages * os.sysconf("SC_PAGE_SIZE") >> 20
            print(f"{done:,} predictions: {megabytes} MB, {count} differ", flush=True)


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (kills, teams, large, threads)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, required=True, help="gets a new folder for each job")
    parser.add_argument("jobs", nargs="*", help="[default: all]")
    options = parser.parse_intermixed_args()
    for name in options.jobs or jobs:
        (options.work / name).mkdir(parents=True)
        jobs[name](options.data, options.work / name)
