"""Inputs and outputs at URLs, on an HTTP server and an S3 server on loopback."""

import logging
import os
import shutil
from unittest import mock

import boto3
import numpy as np
import pytest
import rasterio
import rasterio.shutil
import shapely
from moto.server import ThreadedMotoServer

import sceneadapt
from sceneadapt.errors import ImageError, ModelError, OutputError, RemoteError

QUIET = {"progress": False}
SECRET = "s3cr3t"


@pytest.fixture
def files(scenes, tmp_path):
    (tmp_path / "in").mkdir()
    for path in sorted(scenes.glob("*/*"))[::3]:
        shutil.copy(path, tmp_path / "in" / path.name.replace("_", " "))
    return sorted((tmp_path / "in").iterdir())


@pytest.fixture
def bucket(web, monkeypatch):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    settings = {
        "AWS_ENDPOINT_URL": "http://{}:{}".format(*server.get_host_and_port()),
        **{"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": SECRET},
        **{"AWS_DEFAULT_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true"},
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    yield boto3.Session().resource("s3").create_bucket(Bucket="land")
    server.stop()


def answers(found):
    return [row[1:] for row in found]


def cells(path):
    with rasterio.open(path) as raster:
        return raster.read()


def test_a_model_a_table_and_its_images_come_from_a_server_that_sometimes_fails(
    web, run, files, tmp_path
):
    shutil.copytree(run, tmp_path / "run")
    (tmp_path / "t.csv").write_text("\n".join(["path", *(f"in/{one.name}" for one in files)]))
    web.refusal = lambda name, _: 503 if web.asked[name] < 3 else None
    found = sceneadapt.predict(f"{web.url}/run", f"/vsicurl/{web.url}/t.csv")
    assert answers(found) == answers(sceneadapt.predict(run, files))
    sceneadapt.load(f"{web.url}/run/model")
    assert web.asked["weights.safetensors"] == 3
    with pytest.raises(ModelError, match="no model at"):
        sceneadapt.load(f"{web.url}/in")


def test_credentials_reach_the_server_and_no_output_message_or_log(
    web, run, files, tmp_path, caplog
):
    caplog.set_level(logging.DEBUG, "urllib3")
    web.refusal = lambda name, query: 403 if SECRET not in query or name == "no.tif" else None
    start = web.url.replace("//", f"//me:{SECRET}@")
    names = [f"in/{files[0].name}", "missing.png", "no.tif"]
    urls = [f"{start}/{name}?page=1&X-Amz-Signature={SECRET}" for name in names]
    with pytest.raises(ImageError, match=r"(?s)does not exist.*refused \(HTTP 403") as images:
        sceneadapt.write_predictions(run, urls, tmp_path / "a.csv", **QUIET)
    with pytest.raises(ImageError, match="cannot be read as a raster") as raster:
        sceneadapt.map_scene(run, urls[-1], tmp_path / "a.tif")
    written = (tmp_path / "a.csv").read_text()
    assert f"{web.url}/{names[0]}?page=1&X-Amz-Signature=hidden,farmland" in written
    assert SECRET not in f"{written}{images.value}{raster.value}{caplog.text}"


def test_an_outage_stops_a_job_which_then_carries_on_and_notices_a_new_file(
    web, run, files, tmp_path, monkeypatch
):
    monkeypatch.setattr("sceneadapt.inference.jobs.PART", 8)
    monkeypatch.setattr("sceneadapt.inference.jobs._OUTAGE", 10)
    urls, down = [f"{web.url}/in/{one.name}" for one in files], {one.name for one in files[80:]}
    for path in files:
        os.utime(path, (1e9, 1e9))
    web.refusal = lambda name, _: (503, 403)[name < files[85].name] if name in down else None
    with pytest.raises(RemoteError, match="files before it failed too"):
        sceneadapt.write_predictions(run, urls, tmp_path / "a.csv", **QUIET)
    down.clear()
    shutil.copy(files[-1], files[0])
    web.sent = 0
    sceneadapt.write_predictions(run, urls, tmp_path / "a.csv", **QUIET)
    assert web.sent < 0.6 * sum(path.stat().st_size for path in files)
    sceneadapt.write_predictions(run, urls, tmp_path / "b.csv", **QUIET)
    assert (tmp_path / "a.csv").read_text() == (tmp_path / "b.csv").read_text()


def test_a_raster_is_read_by_ranges_and_from_overviews(web, run, mosaic, shapes, tmp_path):
    options = {"blocksize": 128, "resampling": "average", "compress": "deflate"}
    rasterio.shutil.copy(mosaic, cog := tmp_path / "cog.tif", driver="COG", **options)
    aoi = shapes("aoi.gpkg", [shapely.box(640, 640, 1280, 1280)])

    def mapped(raster, name, **settings):
        web.sent = 0
        sceneadapt.map_scene(run, raster, tmp_path / name, **QUIET, **settings)
        return cells(tmp_path / name), web.sent / cog.stat().st_size

    tenth, share = mapped(f"{web.url}/cog.tif", "a.tif", tile=32, aoi=aoi)
    np.testing.assert_array_equal(tenth, mapped(cog, "b.tif", tile=32, aoi=aoi)[0])
    assert share < 0.2
    coarse, share = mapped(f"{web.url}/cog.tif?again", "c.tif", tile=128, max_unknown=0)
    assert np.mean(coarse[0] == mapped(cog, "d.tif", tile=128, max_unknown=0)[0][0]) > 0.9
    assert share < 0.2


def test_s3_holds_every_input_and_output(bucket, scenes, files, mosaic, tmp_path, monkeypatch):
    for path in files:
        bucket.upload_file(path, f"in/{path.name}")
    rows = [f"in/{path.name},{path.name.split()[0]}" for path in files]
    bucket.put_object(Key="t.csv", Body="\n".join(["path,label", *rows]))
    bucket.upload_file(mosaic, "mosaic.tif")
    settings = {"model": "adaptive-tiny", "effort": "quick", **QUIET}
    model = sceneadapt.train("s3://land/t.csv", "s3://land/run", **settings)
    assert b"s3://land/in/" in bucket.Object("run/split.csv").get()["Body"].read()
    expected = answers(model.predict(files))
    for given in ("s3://land/in", "/vsis3/land/in/*.png"):
        assert answers(sceneadapt.predict("s3://land/run", given)) == expected

    sceneadapt.write_predictions(model, "s3://land/in/", "s3://land/out/a.csv", **QUIET)
    assert bucket.Object("out/a.csv").get()["Body"].read().count(b"\ns3://land/in/") == len(files)
    bucket.put_object(Key="mine.html", Body="mine")
    for out, problem in (
        ("land/out/a.csv", "exists"),
        ("land/in", "a folder"),
        ("no/a.csv", "bucket"),
    ):
        with pytest.raises(OutputError, match=problem):
            sceneadapt.write_predictions(model, files, f"s3://{out}")
    for out, overwrite, problem in (
        ("mine", False, "html already"),
        ("mosaic", True, "the inputs"),
    ):
        with pytest.raises(OutputError, match=problem):
            sceneadapt.map_scene(
                model, "s3://land/mosaic.tif", f"s3://land/{out}.tif", overwrite=overwrite
            )
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("sceneadapt.storage.remote.upload", mock.Mock(side_effect=KeyboardInterrupt))
        sceneadapt.write_predictions(model, files, "s3://land/b.csv", **QUIET)
    with mock.patch.object(sceneadapt.Classifier, "run", side_effect=AssertionError):
        assert sceneadapt.write_predictions(model, files, "s3://land/b.csv", **QUIET) == len(files)
    made = sceneadapt.map_scene(
        model, "s3://land/mosaic.tif", "s3://land/out/m.tif", tile=32, **QUIET
    )
    assert made.files["page"] == "s3://land/out/m.html"
    bucket.download_file("out/m.tif", tmp_path / "m.tif")
    sceneadapt.map_scene(model, mosaic, tmp_path / "n.tif", tile=32, **QUIET)
    np.testing.assert_array_equal(cells(tmp_path / "m.tif"), cells(tmp_path / "n.tif"))
    with pytest.raises(OutputError, match="Give a local path"):
        sceneadapt.export(model, "s3://land/serving")
