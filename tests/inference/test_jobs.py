"""Jobs that are listed as they go, that resume, and that run on a cluster."""

import os
import shutil
import subprocess
import sys

import distributed
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import rasterio

import sceneadapt
from sceneadapt.data import folders
from sceneadapt.data.inputs import list_images
from sceneadapt.errors import ClusterError, ImageError, OutputError
from sceneadapt.inference.classifier import Classifier

QUIET = {"progress": False}


@pytest.fixture
def files(scenes, tmp_path, monkeypatch):
    monkeypatch.setattr("sceneadapt.inference.jobs.PART", 32)
    return sorted(shutil.copytree(scenes, tmp_path / "in").glob("*/*"))


@pytest.fixture
def counted(monkeypatch):
    """Counts the images that are run, and stops a job once they pass its `most`."""
    run = Classifier.run

    def count(self, pixels):
        count.images += len(pixels)
        if count.images > count.most:
            raise KeyboardInterrupt
        return run(self, pixels)

    count.images, count.most = 0, np.inf
    monkeypatch.setattr(Classifier, "run", count)
    return count


def stop(counted, most, job):
    counted.images, counted.most = 0, most
    with pytest.raises(KeyboardInterrupt):
        job()
    counted.images, counted.most = 0, np.inf


def test_a_stopped_job_carries_on_and_notices_a_changed_or_spoiled_part(
    run, files, counted, tmp_path
):
    def job(out="a.csv"):
        return sceneadapt.write_predictions(run, tmp_path / "in", tmp_path / out, top=2, **QUIET)

    stop(counted, 300, job)
    assert not (tmp_path / "a.csv").exists()
    shutil.copy(files[-1], files[0])
    part = max((tmp_path / ".a.csv.parts").iterdir(), key=lambda path: path.stat().st_size)
    part.write_bytes(part.read_bytes()[:-9])
    assert job() == 360
    assert counted.images < 300
    job("whole.csv")
    assert (tmp_path / "a.csv").read_text() == (tmp_path / "whole.csv").read_text()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "in", "whole.csv"]


def test_another_model_or_budget_is_not_mixed_into_a_job(trained, run, files, counted, tmp_path):
    def job(model=run, **options):
        return sceneadapt.write_predictions(model, files, tmp_path / "a.csv", **QUIET, **options)

    stop(counted, 300, job)
    with pytest.raises(OutputError, match="differs in its model"):
        job(trained("single-tiny"))
    with pytest.raises(OutputError, match="differs in its budgets"):
        job(max_unknown=0)
    assert job(max_unknown=0, overwrite=True) == counted.images == 360


@pytest.mark.parametrize("name", ["recipe.yaml", "model/weights.safetensors"])
def test_overwrite_spares_the_model_s_run(run, scenes, tmp_path, name):
    copy = shutil.copytree(run, tmp_path / "run")
    with pytest.raises(OutputError, match="one of the inputs"):
        sceneadapt.write_predictions(copy, scenes / "town", copy / name, overwrite=True)


def test_parquet_holds_the_rows_and_a_bad_file_loses_no_other(trained, files, tmp_path):
    files[3].write_bytes(b"no image")
    with pytest.raises(ImageError, match=files[3].name):
        sceneadapt.write_predictions(trained(), files, tmp_path / "a.parquet", **QUIET)
    expected = [one._asdict() for one in trained().predict(files[:3] + files[4:])]
    assert pq.read_table(tmp_path / "a.parquet").to_pylist() == expected


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", 'path\nin/a b.png\n"in/c,d.png"'),
        ("t.csv", "\ufeffMy tiles\r\nID;File name\r\n1;in\\a b.png\r\n;\r\n2;in/c,d.png\r\n"),
        ("t.txt", "in/a b.png\n\nin/c,d.png\n"),
        ("t.parquet", None),
    ],
)
def test_a_table_of_paths_counts_from_its_own_folder(tmp_path, name, text):
    if text:
        (tmp_path / name).write_text(text, encoding="utf-8")
    else:
        pq.write_table(pa.table({"URI": ["in/a b.png", "in/c,d.png"]}), tmp_path / name)
    paths = [scene.path for scene in list_images(tmp_path / name)]
    assert paths == [f"{tmp_path}/in/a b.png", f"{tmp_path}/in/c,d.png"]


def test_a_pattern_gives_its_matches_and_one_with_none_fails_alone(scenes):
    found = [scene.path for scene in list_images([f"{scenes}/*/*_00?0.png", f"{scenes}/*.gif"])]
    assert found == [*map(str, sorted(scenes.glob("*/*_00?0.png"))), f"{scenes}/*.gif"]
    assert len(found) > 6


def test_a_large_folder_is_listed_in_order_without_parting_a_scene_s_bands(
    geotiff, tmp_path, monkeypatch
):
    first = geotiff(tmp_path / "s000_B02.tif", np.ones((4, 4, 1), "uint16"))
    for name in (f"s{n:03}_B0{band}.tif" for n in range(100) for band in (2, 3, 4)):
        if name != first.name:
            os.link(first, tmp_path / name)
    whole = list_images(tmp_path)
    monkeypatch.setattr(folders, "_AT_ONCE", 40)
    monkeypatch.setattr(folders, "_CUTS", range(20, 30))
    assert list(list_images(tmp_path, 10)) == whole
    assert [len(scene.band_files) for scene in whole] == [3] * 100


def cells(path):
    with rasterio.open(path) as raster:
        return raster.read()


def test_a_stopped_map_carries_on_unless_its_raster_has_changed(
    run, mosaic, counted, tmp_path, monkeypatch
):
    monkeypatch.setattr("sceneadapt.geo.mapping._PART_PIXELS", 1)
    raster = shutil.copy(mosaic, tmp_path)

    def job(out="a.tif"):
        return cells(
            sceneadapt.map_scene(run, raster, tmp_path / out, tile=32, stride=24, **QUIET).files[
                "map"
            ]
        )

    stop(counted, 5000, job)
    resumed = job()
    assert counted.images < 86**2 - 3000
    np.testing.assert_array_equal(resumed, job("whole.tif"))
    stop(counted, 3000, lambda: job("b.tif"))
    os.utime(raster, (0, 0))
    with pytest.raises(OutputError, match="differs in its imagery"):
        job("b.tif")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A scheduler and two worker processes, which are in another folder than the tests."""
    options = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address=None, scheduler_kwargs=options
    ) as started:
        line = [sys.executable, "-m", "dask", "worker", started.scheduler_address, "--nthreads=1"]
        line += [
            "--no-nanny",
            "--no-dashboard",
            "--host=127.0.0.1",
            "--dashboard-address=127.0.0.1:0",
        ]
        workers = [subprocess.Popen(line, cwd=tmp_path_factory.mktemp("worker")) for _ in range(2)]
        try:
            started.wait_for_workers(2, timeout=120)
            yield started.scheduler_address, workers
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


@pytest.mark.slow
def test_a_cluster_gives_one_machine_s_map(cluster, run, mosaic, tmp_path, monkeypatch, counted):
    monkeypatch.setattr("sceneadapt.geo.mapping._PART_PIXELS", 1)
    monkeypatch.chdir(mosaic.parent)
    sceneadapt.map_scene(run, mosaic.name, tmp_path / "a.tif", tile=32, cluster=cluster[0], **QUIET)
    assert not counted.images
    sceneadapt.map_scene(run, mosaic, tmp_path / "b.tif", tile=32, **QUIET)
    np.testing.assert_array_equal(cells(tmp_path / "a.tif"), cells(tmp_path / "b.tif"))


@pytest.mark.slow
def test_a_lost_worker_loses_no_row(cluster, trained, scenes, monkeypatch):
    monkeypatch.chdir(scenes)
    paths, (address, workers) = (
        [str(p.relative_to(scenes)) for p in scenes.glob("*/*")] * 20,
        cluster,
    )
    parts = trained().stream(paths, cluster=address)
    rows = list(next(parts))
    workers[0].kill()
    assert rows + [row for part in parts for row in part] == list(trained().predict(paths))


@pytest.mark.slow
def test_the_command_starts_a_local_cluster(command, run, scenes):
    alone, spread = (
        command("predict", run, scenes, *more) for more in ([], ["--cluster", "local"])
    )
    assert (spread.returncode, spread.stderr, spread.stdout) == (0, "", alone.stdout)


def test_an_address_that_is_none_is_named(run, scenes):
    with pytest.raises(ClusterError, match="No Dask scheduler answers"):
        sceneadapt.predict(run, scenes, cluster="nonsense://127.0.0.1:1")
