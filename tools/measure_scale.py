"""Measure jobs that are large, killed, remote or on a cluster. Keep the machine otherwise idle."""

import filecmp
import itertools
import os
import random
import runpy
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pyogrio
import rasterio
import rasterio.shutil
import shapely
from benchmark import COMMAND, in_python, run
from measuring import main, read_rows

SCHEDULER, PORT = "tcp://127.0.0.1:18786", 18787
os.environ["no_proxy"] = "127.0.0.1"


def model(data: Path, work: Path) -> Path:
    """Return the default model of `aid150`."""
    run(*COMMAND, "train", data / "aid150.csv", "--out", work / "aid150", "--reuse")
    return work / "aid150"


def table(path: Path, paths: Iterable[str], count: int) -> Path:
    """Write a table of the first of some paths."""
    with path.open("w") as file:
        file.writelines(f"{one}\n" for one in itertools.islice(paths, count))
    return path


@contextmanager
def started(*line: object) -> Iterator[subprocess.Popen]:
    """Run a process inside the block."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, line)), **quiet) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def cluster() -> Iterator[list[subprocess.Popen]]:
    """Run a scheduler, and yield its two workers, which each have one core."""
    dask = sys.executable, "-m", "dask"
    private = "--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"
    worker = *dask, "worker", SCHEDULER, "--nthreads=1", "--no-nanny", *private
    with ExitStack() as stack:
        stack.enter_context(started(*dask, "scheduler", "--port=18786", *private))
        cores = sorted(os.sched_getaffinity(0))[:2]
        workers = [stack.enter_context(started("taskset", "-c", one, *worker)) for one in cores]
        time.sleep(5)
        yield workers


def four_ways(name: str, line: list[object], out: Path) -> None:
    """Run a job alone, on a cluster, with a worker killed and with ten kills, and compare them."""
    outs = [out.with_stem(f"{out.stem}-{n}") for n in range(4)]
    lines = [[*COMMAND, *line, "--overwrite", "--out", one] for one in outs]
    alone = run(*lines[0])
    with cluster() as workers:
        spread = run(*lines[1], "--cluster", SCHEDULER)
        with started(*lines[2], "--cluster", SCHEDULER) as job:
            time.sleep(spread["seconds"] * 0.7)
            workers[0].kill()
            assert job.wait() == 0
    begun = time.perf_counter()
    for _ in range(10):
        with started(*lines[3]) as job:
            time.sleep(3 + random.uniform(0, alone["seconds"] / 12))
            assert job.poll() is None
    last = run(*lines[3])["seconds"]
    same = [filecmp.cmp(outs[0], one, shallow=False) for one in outs[1:]]
    print(
        f"{name}: {alone['seconds']:.1f} s in {alone['megabytes']:.0f} MB alone, and "
        f"{spread['seconds']:.1f} s with a driver of {spread['megabytes']:.0f} MB on the cluster "
        f"({alone['seconds'] / spread['seconds']:.0%} of the rate). After ten kills "
        f"{last:.1f} s, {time.perf_counter() - begun:.1f} s in all. The same bytes: {same}"
    )


def files(data: Path, work: Path) -> None:
    """100,000 paths."""
    paths = [row["path"] for row in read_rows(data / "aid150.csv")]
    links, names = work / "links", [f"{n:06}.jpg" for n in range(100_000)]
    if not links.exists():
        links.mkdir()
        for name, path in zip(names, itertools.cycle(paths)):
            (links / name).symlink_to(path)
    four_ways("files", ["predict", model(data, work), links], work / "rows.csv")


def mosaic(data: Path, work: Path) -> Path:
    """Return a cloud-optimised mosaic of scenes, 20,000 px a side."""
    if not (cog := work / "cog.tif").exists():
        in_python("mosaic", data / "aid150.csv", work / "plain.tif", "tiled")
        rasterio.shutil.copy(work / "plain.tif", cog, driver="COG", compress="jpeg")
        (work / "plain.tif").unlink()
    return cog


def raster(data: Path, work: Path) -> None:
    """A map of that mosaic."""
    line = ["map", model(data, work), mosaic(data, work), "--tile", 150, "--stride", 100]
    four_ways("map", line, work / "map.tif")


def memory(data: Path, work: Path) -> None:
    """The driver's peak as a table grows, with the demo's small model so that it ends soon."""
    if not (demo := work / "demo").exists():
        run(*COMMAND, "demo", "--out", demo)
    # Under many names, or each part would be one that is finished already.
    names = [os.path.relpath(one, demo) for one in demo.glob("synthetic-scenes/*/*.png")]
    links, out = (
        [work / f"demo-{n}" for n in range(1_000_000 // len(names) + 1)],
        work / "memory.csv",
    )
    for link in (one for one in links if not one.exists()):
        link.symlink_to(demo)
    with cluster():
        for count in (100_000, 1_000_000):
            paths = (f"{link}/{name}" for link in links for name in names)
            line = *COMMAND, "predict", demo / "run", table(work / "paths.txt", paths, count)
            found = run(*line, "--out", out, "--overwrite", "--cluster", SCHEDULER)
            print(f"memory, {count:,} paths: {found['megabytes']:.0f} MB, {found['seconds']:.0f} s")


def remote(data: Path, work: Path) -> None:
    """Files from a server that waits 30 ms at each request and shares these cores."""
    ready = Path(__file__).parents[1] / "saved_models/ucmerced"
    with started(sys.executable, Path(__file__).parents[1] / "tests/servers.py", data, PORT, 0.03):
        for name, own in (("aid150", model(data, work)), ("ucmerced", ready)):
            paths = [row["path"] for row in read_rows(data / f"{name}.csv")] * 5
            urls = [f"http://127.0.0.1:{PORT}/{Path(one).relative_to(data)}" for one in paths]
            local, fetched = (
                10_000
                / run(*COMMAND, "predict", own, table(work / "paths.txt", one, 10_000))["seconds"]
                for one in (paths, urls)
            )
            print(f"remote {name}: {fetched:.0f} images/s, {fetched / local:.0%} of {local:.0f}")


def ranges(data: Path, work: Path) -> None:
    """The bytes that mapping a tenth of the mosaic fetches."""
    cog, side = mosaic(data, work), 0.1**0.5
    with rasterio.open(cog) as opened:
        corners = [
            opened.transform * (x * opened.width, x * opened.height) for x in (0.3, 0.3 + side)
        ]
        box = shapely.to_wkb([shapely.box(*np.ravel(corners))])
        pyogrio.raw.write(
            work / "aoi.gpkg", box, [], [], crs=opened.crs.to_wkt(), geometry_type="Polygon"
        )
    with runpy.run_path(Path(__file__).parents[1] / "tests/servers.py")["FileServer"](
        work
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        line = (
            *COMMAND,
            "map",
            model(data, work),
            f"{server.url}/cog.tif",
            "--aoi",
            work / "aoi.gpkg",
        )
        run(*line, "--tile", 150, "--out", work / "tenth.tif", "--overwrite")
        print(f"ranges: {server.sent / cog.stat().st_size:.1%} of the bytes")


def resume(data: Path, work: Path) -> None:
    """Training that is killed at 0.6 of its time."""
    for name in ("aid150", "ucmerced"):
        line = *COMMAND, "train", data / f"{name}.csv", "--out"
        for out in (name, "killed"):
            shutil.rmtree(work / out, ignore_errors=True)
        whole = run(*line, work / name)["seconds"]
        with started(*line, work / "killed"):
            time.sleep(0.6 * whole)
        rest = run(*line, work / "killed")["seconds"]
        same = filecmp.cmp(*(work / one / "model/weights.safetensors" for one in (name, "killed")))
        print(f"resume {name}: {rest:.0f} s of {whole:.0f} s, {rest / whole:.2f}. The same: {same}")


def pipeline(data: Path, work: Path) -> None:
    """The input pipeline alone, on cached pixels of 224 px."""
    from sceneadapt.task import OneLabel
    from sceneadapt.training.cache import Cache, CachedTensor
    from sceneadapt.training.pipeline import batches

    cache = Cache({"pixels": CachedTensor((224, 224, 3), "uint8")}, 4000, 8, work)
    cache.arrays["pixels"].fill(1)
    targets = OneLabel().targets({"high": [0]}, np.zeros(4000, int), False)
    source = cache.source(["pixels"], np.arange(4000))
    found = iter(batches(source, targets, 64, seed=0, augment=True, endless=True))
    next(found)
    begun = time.process_time()
    count = 64 * sum(1 for _ in itertools.islice(found, 200))
    print(f"pipeline: {count / (time.process_time() - begun):,.0f} images a second a core")


if __name__ == "__main__":
    main(__doc__, resume, files, raster, memory, remote, ranges, pipeline)
