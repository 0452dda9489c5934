import io
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress

import numpy as np
import pytest
from PIL import Image

import sceneadapt
from sceneadapt.errors import ImageError, ServerError, SettingError
from sceneadapt.parallel import core_count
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
    assert sum(size for signature, size in server.calls if signature == "serving_pixels") == 4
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
    with pytest.raises(ServerError, match=r"did not answer in 0\.05 s"):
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


def test_the_client_keeps_its_connections_and_asks_a_busy_server_again(serving, exported, scenes):
    server = serving(exported())
    server.refusals += [503, 429]
    assert len(sceneadapt.connect(server.address).predict(scenes)) == 360
    assert len(server.ports) <= min(core_count() + 1, len(server.calls) - 1)
    server.refusals += [503, 400]
    with pytest.raises(ServerError, match="answered 400"):
        sceneadapt.connect(server.address).predict(scenes)
    assert server.refusals == [503]


def test_the_time_out_holds_against_a_server_that_never_finishes(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def drip():
        with listener.accept()[0] as connection, suppress(OSError):
            connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\n")
            while not done.wait(0.02):
                connection.sendall(b" ")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        done, address = threading.Event(), f"http://127.0.0.1:{listener.getsockname()[1]}"
        threading.Thread(target=drip, daemon=True).start()
        with pytest.raises(ServerError, match="did not answer"):
            _ = sceneadapt.connect(f"{address}/v1/models/a", timeout=0.3).classes
        done.set()


def test_ctrl_c_does_not_wait_for_a_stalled_server(serving, exported, scenes):
    server, stalled, done = serving(exported()), threading.Event(), threading.Event()
    answer = server.session.run

    def run(signature, values):
        if signature != "serving_spec":
            stalled.set()
            done.wait()
            raise ValueError("Nobody is waiting any more")
        return answer(signature, values)

    server.session.run = run
    line = [sys.executable, "-m", "sceneadapt", "predict", server.address, scenes, "--timeout=900"]
    with subprocess.Popen(
        line, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        try:
            assert stalled.wait(60)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            done.set()
