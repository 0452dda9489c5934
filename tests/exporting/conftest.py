import base64
import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import tensorflow as tf

import sceneadapt
from sceneadapt.data.images import open_image
from sceneadapt.exporting.sessions import Session


@pytest.fixture(scope="session")
def exported(trained, tmp_path_factory):
    """Return a function from a tiny model's name to its SavedModel, exported once."""
    made = {}

    def get(name="adaptive-tiny"):
        if name not in made:
            base = tmp_path_factory.mktemp("serving") / "scenes"
            made[name] = sceneadapt.export(trained(name), base, progress=False)
        return made[name]

    return get


@pytest.fixture(scope="session")
def multispectral(scenes, geotiff, tmp_path_factory):
    """A model of bands 5, 3, 2 and 1 of synthetic 16-bit files with gaps, and some such files."""
    folder = tmp_path_factory.mktemp("multispectral")
    for path in sorted(scenes.glob("*/*"))[::3]:
        values = open_image(path).values[..., [0, 1, 2, 0, 1]].astype("uint16") * 20 + 100
        values[:4, :4] = 0
        geotiff(folder / "data" / path.parent.name / f"{path.stem}.tif", values, nodata=0)
    settings = {"model": "adaptive-tiny", "effort": "quick", "bands": (5, 3, 2, 1), "size": 24}
    classifier = sceneadapt.train(folder / "data", folder / "run", progress=False, **settings)
    return classifier, sorted(folder.glob("data/*/*"))[::10]


class Rest(BaseHTTPRequestHandler):
    """TF Serving's predict call as its REST docs describe it, with the exported batching limit."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        time.sleep(self.server.delay)
        name = re.fullmatch(r"/v1/models/([^/]+)(?:/versions/1)?:predict", self.path)
        if not name or name[1] != "scenes":
            return self.reply(404, {"error": f"Servable not found for request: {self.path}"})
        try:
            return self.reply(200, self.predict(json.loads(body)))
        except (ValueError, KeyError, TypeError, tf.errors.OpError) as error:
            return self.reply(400, {"error": repr(error)})

    def predict(self, request):
        session, signature = self.server.session, request.get("signature_name", "serving_default")
        (form,) = request.keys() & {"instances", "inputs"}
        ((name, given),) = session.signatures[signature].inputs.items()
        values = request[form][name] if isinstance(request[form], dict) else request[form]
        if len(values) > 32:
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
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def serving(monkeypatch):
    """Return a function that serves a SavedModel on a loopback port, and returns the server."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Rest) as server:
        server.calls, server.delay, server.session = [], 0, None
        server.address = f"http://127.0.0.1:{server.server_port}/v1/models/scenes"
        server.handle_error = lambda *_: None  # A client that has timed out has hung up.
        threading.Thread(target=server.serve_forever, args=[0.02]).start()

        def serve(saved_model):
            server.session = Session(saved_model)
            return server

        yield serve
        server.shutdown()
