import io
import socket

import numpy as np
import pytest
from PIL import Image

import sceneadapt
from sceneadapt.errors import ImageError, ServerError, SettingError
from sceneadapt.serving.sessions import Session


def assert_same(served, local):
    assert (served.paths, served.labels, served.exits) == (local.paths, local.labels, local.exits)
    assert served.failures == local.failures
    np.testing.assert_allclose(served.probabilities, local.probabilities, atol=1e-4)


def test_any_mixture_of_files_gets_predict_s_answers(serving, exported, trained, scenes, tmp_path):
    server, files = serving(exported()), sorted(scenes.glob("*/*"))[::9]
    picture, exif = Image.open(files[-1]), Image.Exif()
    exif[0x0112] = 6
    picture.save(tmp_path / "a.tif")
    picture.save(tmp_path / "turned.png", exif=exif)
    picture.convert("P").save(tmp_path / "palette.bmp")
    picture.save(whole := io.BytesIO(), "JPEG")
    (tmp_path / "truncated.jpg").write_bytes(whole.getvalue()[:-150])
    images = [*files, *sorted(tmp_path.iterdir()), np.array(Image.open(files[0]))]
    served = sceneadapt.connect(server.address).predict(images, skip_bad=True)
    assert_same(served, trained().predict(images, skip_bad=True))
    assert list(served.failures) == [len(files) + 2]
    sizes = [size for signature, size in server.calls if signature == "serving_default"]
    assert sum(sizes) == len(files)
    assert ("serving_pixels", 4) in server.calls
    with pytest.raises(ImageError, match=r"truncated\.jpg"):
        sceneadapt.connect(server.address).predict(images)
    assert len(sceneadapt.connect(server.address).predict([])) == 0


def test_multispectral_files_go_through_the_pixel_signature(serving, multispectral, tmp_path):
    classifier, files = multispectral
    server = serving(sceneadapt.export(classifier, tmp_path, progress=False))
    served = sceneadapt.connect(f"{server.address}/versions/1").predict(files)
    assert_same(served, classifier.predict(files))
    assert {signature for signature, _ in server.calls} == {"serving_spec", "serving_pixels"}


def test_the_command_takes_an_address_and_needs_no_tensorflow(
    serving, exported, command, run, scenes
):
    address = serving(exported()).address
    done = command("predict", address, scenes / "town", python=["-X", "importtime"])
    assert "tensorflow" not in done.stderr
    rows, local = (
        [line.split(",")[:2] for line in one.stdout.splitlines()]
        for one in (done, command("predict", run, scenes / "town"))
    )
    assert len(rows) == 61
    assert rows == local
    assert "budget is fixed" in command("predict", address, scenes, "--no-early-exit").stderr


def test_each_way_for_a_server_to_fail_is_named(serving, exported, scenes):
    server = serving(exported())
    with pytest.raises(ServerError, match="404: Servable not found"):
        sceneadapt.connect(server.address + "2").predict(scenes)
    server.delay = 0.5
    with pytest.raises(ServerError, match=r"silent for 0\.05 s"):
        sceneadapt.connect(server.address, timeout=0.05).predict(scenes)
    with socket.socket() as closed, pytest.raises(ServerError, match="gave no answer"):
        closed.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{closed.getsockname()[1]}/v1/models/scenes"
        sceneadapt.connect(address).predict(scenes)


def test_a_model_that_changes_under_a_call_is_noticed(serving, exported, scenes):
    server = serving(exported())
    parts = sceneadapt.connect(server.address).stream(scenes)
    server.session = Session(exported("single-tiny"))
    with pytest.raises(ServerError, match="do not fit the model"):
        list(parts)


@pytest.mark.parametrize("address", ["localhost:8501", "http://localhost", "file:///v1/models/a"])
def test_an_address_that_names_no_model_is_refused(address):
    with pytest.raises(SettingError, match="such as http://localhost:8501/v1/models/scenes"):
        sceneadapt.connect(address)
