import base64
import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import pyogrio
import pyproj
import pytest
import rasterio
import shapely
from hypothesis import settings

import sceneadapt
from sceneadapt.data.synthetic import write_scenes
from sceneadapt.spec import catalog

settings.register_profile("seeded", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("seeded")

# The other two kinds of model, on the tiny backbone.
catalog.MODELS["single-tiny"] = catalog.Entry("", "tiny", (("stage3", "linear"),))
catalog.MODELS["routed-tiny"] = catalog.Entry(
    "",
    "tiny",
    (("stage1", "pooled"), ("stage2", "linear"), ("stage3", "linear")),
    router="single-tiny",
)
TAGS = {
    **{"water": "water", "forest": "trees", "farmland": "", "river": "land;water"},
    **{"town": "houses;streets", "village": "houses;land"},
}
GROUPS = (
    "class,level\nwater,low\nforest,low\nfarmland,middle\nriver,middle\ntown,high\nvillage,high\n"
)


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """Six class folders of 60 synthetic scenes of 32 px."""
    folder = tmp_path_factory.mktemp("data") / "scenes"
    write_scenes(folder, per_class=60, size=32)
    return folder


@pytest.fixture(scope="session")
def tagged(scenes):
    """A manifest of those scenes that gives each any number of labels, by what it holds."""
    rows = [f"{path},{TAGS[path.parent.name]}" for path in sorted(scenes.glob("*/*"))]
    (path := scenes.with_name("tagged.csv")).write_text("\n".join(["path,labels", *rows]))
    return path


@pytest.fixture(scope="session")
def groups(tmp_path_factory):
    path = tmp_path_factory.mktemp("groups") / "groups.csv"
    path.write_text(GROUPS)
    return path


@pytest.fixture(scope="session")
def trained(scenes, tagged, groups, fetch, tmp_path_factory):
    """Return a function from a tiny model's name to its classifier, trained once."""
    made = {}

    def get(name="adaptive-tiny"):
        if name == "thinned" and name not in made:
            # The default model, with the narrow early exits that only large sets are given.
            fetch("adaptive")
            settings = {
                "size": 48,
                "epochs": 8,
                "views": 2,
                "folds": 1,
                "max_accuracy_drop": 2,
                "progress": False,
            }
            with mock.patch("sceneadapt.spec.plan.THINNING_IMAGES", 1):
                made[name] = sceneadapt.train(
                    scenes, tmp_path_factory.mktemp("runs") / name, **settings
                )
            assert [exit.expansion for exit in made[name].spec.exits] == [0.6, 1]
            assert (
                made[name].spec.shared_to == "stage4"
            )  # Fine-tuning was kept, so they have own stages.
        if name not in made:
            extra = {"groups": groups, "router": {"epochs": 12}} if name == "routed-tiny" else {}
            out = tmp_path_factory.mktemp("runs") / name
            data, model = (tagged, "adaptive-tiny") if name == "multilabel" else (scenes, name)
            made[name] = sceneadapt.train(
                data, out, model=model, epochs=12, max_accuracy_drop=2, progress=False, **extra
            )
        return made[name]

    return get


@pytest.fixture(scope="session")
def run(trained):
    """The run folder of the tiny adaptive model."""
    return trained().path.parent


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("SCENEADAPT_TEST_DATA")
    if not folder:
        pytest.skip("SCENEADAPT_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def fetch():
    """Return `fetch_weights`, skipping where the hub is out of reach, unless this is CI."""
    from sceneadapt.errors import ModelError
    from sceneadapt.storage.hub import fetch_weights

    def get(name):
        try:
            return fetch_weights(catalog.MODELS[name].pretrained)
        except ModelError as error:
            if os.environ.get("CI"):
                raise
            pytest.skip(str(error))

    return get


@pytest.fixture(scope="session")
def command():
    """Return a function that runs the real command in a process of its own."""

    def call(*arguments, python=(), **options):
        line = [sys.executable, *python, "-m", "sceneadapt", *map(str, arguments)]
        return subprocess.run(line, capture_output=True, encoding="utf-8", **options)

    return call


@pytest.fixture(scope="session")
def run_script():
    """Return a function that runs an export's `predict.py` on each image, where neither sceneadapt
    nor TensorFlow can be imported, and returns the labels, confidences and exits."""
    driver = (
        "import runpy, sys; sys.modules.update(sceneadapt=None, tensorflow=None, keras=None)\n"
        "runpy.run_path('predict.py', run_name='__main__')"
    )

    def call(folder, paths):
        line = [sys.executable, "-c", driver, *paths]
        rows = subprocess.check_output(line, cwd=folder, encoding="utf-8").splitlines()
        labels, confidences, exits = zip(*(row.rsplit(" ", 2) for row in rows), strict=True)
        labels = ["" if label in ("(unknown)", "(empty)", "(none)") else label for label in labels]
        return labels, list(map(float, confidences)), list(exits)

    return call


@pytest.fixture(scope="session")
def picture():
    """Return a function that writes a distinct small picture and returns its RGB values."""
    random = np.random.default_rng(0)

    def write(path, height=12, width=12):
        coarse = random.integers(0, 256, (4, 4, 3), np.uint8)
        values = cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(cv2.imencode(path.suffix.lower(), values[..., ::-1])[1].tobytes())
        return values

    return write


@pytest.fixture(scope="session")
def geotiff():
    """Return a function that writes `[height, width, bands]` as a GeoTIFF of 2 m pixels."""

    def write(path, values, **profile):
        height, width, count = values.shape
        place = {"crs": "EPSG:32633", "transform": rasterio.Affine(2, 0, 500_000, 0, -2, 4_000_000)}
        path.parent.mkdir(parents=True, exist_ok=True)
        with rasterio.open(
            path, "w", "GTiff", width, height, count, dtype=values.dtype, **place | profile
        ) as raster:
            raster.write(np.moveaxis(values, -1, 0))
        return path

    return write


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


@pytest.fixture
def page(browser):
    """A page that fails its test on a script error or on any use of the network."""
    problems = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(error.message))
        page.on(
            "request",
            lambda request: request.url.startswith("http") and problems.append(request.url),
        )
        yield page
    assert not problems


class Rest(BaseHTTPRequestHandler):
    """TF Serving's predict call as its REST docs describe it, with the exported batching limit."""

    protocol_version, wbufsize = "HTTP/1.1", -1

    def do_POST(self):
        import tensorflow as tf

        body = self.rfile.read(int(self.headers["Content-Length"]))
        time.sleep(self.server.delay)
        self.server.ports.add(self.client_address[1])
        if self.server.refusals:
            return self.reply(self.server.refusals.pop(), {"error": "The queue is full"})
        name = re.fullmatch(r"/v1/models/([^/]+)(?:/versions/1)?:predict", self.path)
        if not name or name[1] != "scenes":
            return self.reply(404, {"error": f"Servable not found for request: {self.path}"})
        try:
            return self.reply(200, self.predict(json.loads(body)))
        except (ValueError, KeyError, TypeError, tf.errors.OpError) as error:
            return self.reply(400, {"error": repr(error)})

    def predict(self, request):
        import tensorflow as tf

        session, signature = self.server.session, request.get("signature_name", "serving_default")
        (form,) = request.keys() & {"instances", "inputs"}
        ((name, given),) = session.signatures[signature].inputs.items()
        values = request[form][name] if isinstance(request[form], dict) else request[form]
        if len(values) > 1024:
            raise ValueError("Task size is larger than maximum input batch size")
        dtype = tf.as_dtype(given.dtype)
        if dtype == tf.string:
            values = [base64.b64decode(one["b64"], validate=True) for one in values]
        elif dtype.is_integer and np.array(values).dtype.kind != "i":
            raise TypeError(f"JSON Value is not of expected type: {dtype.name}")
        self.server.calls.append((signature, len(values)))
        columns = {key: one.tolist() for key, one in session.run(signature, values).items()}
        key = "outputs" if form == "inputs" else "predictions"
        if len(columns) == 1:
            return {key: columns.popitem()[1]}
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        return {key: columns if form == "inputs" else rows}

    def reply(self, status, content):
        self.send_response(status)
        self.send_header("Content-Length", len(body := json.dumps(content).encode()))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def serving(monkeypatch):
    """Return a function that serves a SavedModel on a loopback port, and returns the server."""
    from sceneadapt.serving.sessions import Session

    monkeypatch.setattr("sceneadapt.storage.network.FIRST_WAIT", 0.002)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Rest) as server:
        server.calls, server.delay, server.session = [], 0, None
        server.ports, server.refusals = set(), []
        server.address = f"http://127.0.0.1:{server.server_port}/v1/models/scenes"
        server.handle_error = lambda *_: None  # A client that has timed out has hung up.
        threading.Thread(target=server.serve_forever, args=[0.02]).start()

        def serve(saved_model):
            server.session = Session(saved_model)
            return server

        yield serve
        server.shutdown()


@pytest.fixture
def shapes(tmp_path):
    """Return a function that writes shapes, given in the pixels of `geotiff`, in degrees."""
    to_degrees = pyproj.Transformer.from_crs(32633, 4326, always_xy=True).transform

    def place(xy):
        return np.column_stack(to_degrees(500_000 + 2 * xy[:, 0], 4_000_000 - 2 * xy[:, 1]))

    def write(name, geometries, /, **columns):
        fields = [
            np.array(one, None if isinstance(one[0], int) else object) for one in columns.values()
        ]
        encoded = shapely.to_wkb(shapely.transform(geometries, place))
        pyogrio.raw.write(
            tmp_path / name,
            encoded,
            fields,
            list(columns),
            crs="EPSG:4326",
            geometry_type="Unknown",
        )
        return tmp_path / name

    return write


@pytest.fixture
def web(tmp_path, monkeypatch):
    """A server of the test's own folder."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))
    monkeypatch.setattr("sceneadapt.storage.network.FIRST_WAIT", 0.002)
    with runpy.run_path(Path(__file__).with_name("servers.py"))["FileServer"](tmp_path) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def mosaic(scenes, geotiff, tmp_path_factory):
    """A raster of 64 by 64 of the scenes."""
    tiles = np.stack([cv2.imread(str(path))[..., ::-1] for path in sorted(scenes.glob("*/*"))])
    picked = tiles[np.random.default_rng(0).integers(len(tiles), size=(64, 64))]
    path = tmp_path_factory.mktemp("mosaic") / "mosaic.tif"
    return geotiff(path, picked.swapaxes(1, 2).reshape(2048, 2048, 3), tiled=True)
