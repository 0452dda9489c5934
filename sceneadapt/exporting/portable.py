"""ONNX and LiteRT: a graph for each exit, which the host runs in turn until one answers.

Early exit inside one graph goes wrong in these runtimes when every image leaves early.
"""

import json
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

import jinja2
import keras
import numpy as np
import onnx
import tensorflow as tf

from sceneadapt.core import progress
from sceneadapt.core.folder import graph_file
from sceneadapt.core.frameworks import as_os_error, quiet
from sceneadapt.core.outputs import staged
from sceneadapt.core.spec import PIXELS, Spec
from sceneadapt.exporting.parity import Answers, require_same
from sceneadapt.exporting.probes import probe_images
from sceneadapt.inference.chain import Runner, Segments
from sceneadapt.inference.predictor import Predictor
from sceneadapt.inference.runtime import Graph
from sceneadapt.models.answers import ANSWER, answering_segments
from sceneadapt.models.assembly import Network
from sceneadapt.models.onnx_graph import to_onnx

Models = Mapping[str, keras.Model]


def publish_portable(network: Network, predictor: Predictor, out: Path, format: str) -> Path:
    """Write the graphs, `chain.json` and `predict.py`, and check them before they reach `out`."""
    spec = network.spec
    with staged(out) as draft, progress.bar("Exporting and checking", 2) as advance:
        draft.mkdir()
        models = answering_segments(network, predictor.threshold)
        written = _WRITERS[format](models, draft)
        _describe(spec, models, format, draft)
        advance(1)
        images = probe_images(network, predictor)
        require_same(f"The {format} export", _run(spec, written, images), predictor.run(images))
        advance(1)
    return out


def _write_onnx(models: Models, folder: Path) -> Segments:
    for name, model in models.items():
        onnx.save(to_onnx(model, {}), folder / graph_file(name))
    return {name: Graph((folder / graph_file(name)).read_bytes(), 1) for name in models}


def _write_litert(models: Models, folder: Path) -> Segments:
    from ai_edge_litert.interpreter import Interpreter

    archive = keras.export.ExportArchive()
    for name, model in models.items():
        archive.track(model)
        inputs = {key: tf.TensorSpec((1, *x.shape[1:]), name=key) for key, x in model.input.items()}
        archive.add_endpoint(name, model.__call__, [inputs])
    with tempfile.TemporaryDirectory(dir=folder) as scratch, quiet(), as_os_error():
        archive.write_out(scratch, verbose=False)
        content = tf.lite.TFLiteConverter.from_saved_model(scratch, list(models)).convert()
        (folder / "model.tflite").write_bytes(content)
        interpreter = Interpreter(model_content=content)
        interpreter.allocate_tensors()

    def runner(name: str) -> Runner:
        run = interpreter.get_signature_runner(name)
        return lambda known: run(**{key: known[key] for key in models[name].input})

    return {name: runner(name) for name in models}


_WRITERS: dict[str, Callable[[Models, Path], Segments]] = {
    "onnx": _write_onnx,
    "litert": _write_litert,
}


def _describe(spec: Spec, models: Models, format: str, folder: Path) -> None:
    pixels = spec.pixels
    chain = pixels.model_dump(include={"size", "bands", "mean", "nodata"}) | {
        "classes": spec.classes,
        "graphs": {name: sorted(model.input) for name, model in models.items()},
    }
    (folder / "chain.json").write_text(json.dumps(chain, indent=1), encoding="utf-8")
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), trim_blocks=True, keep_trailing_newline=True
    )
    script = templates.get_template("predict.py.jinja").render(
        format=format,
        raster=not pixels.takes_pictures,
        unsigned=pixels.dtype.startswith("u"),
    )
    (folder / "predict.py").write_text(script, encoding="utf-8")


def _run(spec: Spec, graphs: Segments, images: np.ndarray) -> Answers:
    probabilities = np.zeros((len(images), len(spec.classes)), np.float32)
    exits = np.full(len(images), -1)
    for row, image in enumerate(images):
        known = {PIXELS: image[None].astype(np.float32)}
        for name, run in graphs.items():
            known |= run(known)
            if ANSWER in known and known[ANSWER].any():
                probabilities[row], exits[row] = known[ANSWER][0], spec.exit_names.index(name)
                break
    return probabilities, exits
