"""ONNX and LiteRT: a graph for each exit, which the host runs in turn until one answers.

Early exit inside one graph goes wrong in these runtimes when every image leaves early.
"""

import json
import runpy
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

import jinja2
import keras
import numpy as np
import onnx
import tensorflow as tf

from sceneadapt import progress
from sceneadapt.data import nodata
from sceneadapt.frameworks import as_os_error, quiet
from sceneadapt.inference.classifier import Classifier
from sceneadapt.inference.runtime import Graph
from sceneadapt.models.assembly import Network
from sceneadapt.models.onnx_graph import to_onnx
from sceneadapt.policy.chain import Answers, Runner, Segments
from sceneadapt.serving.probes import probe_images, require_same
from sceneadapt.spec.model import ROUTE, Spec
from sceneadapt.storage.model_folder import graph_file
from sceneadapt.storage.outputs import staged

Models = Mapping[str, keras.Model]


def publish_portable(network: Network, classifier: Classifier, out: Path, format: str) -> Path:
    """Write the graphs, `chain.json` and `predict.py`, and check them before they reach `out`."""
    spec = network.spec
    with staged(out) as draft, progress.bar("Exporting and checking", 2) as advance:
        draft.mkdir()
        models = _deciding_segments(network, classifier)
        written = _WRITERS[format](models, draft)
        _describe(spec, models, format, draft)
        advance(1)
        images = probe_images(network, classifier)
        require_same(
            f"The {format} export", _run_script(draft, written, images), classifier.run(images)
        )
        advance(1)
    return out


def _deciding_segments(network: Network, classifier: Classifier) -> Models:
    """Return the network's segments, with the policy's decision in place of each exit's outputs."""
    segments, policy, detectors = (
        network.segments(),
        classifier.policy,
        classifier.folder.detectors(),
    )
    for index, exit in enumerate(network.spec.exits):
        inputs, outputs = dict(segments[exit.name].input), dict(segments[exit.name].output)
        if network.router:
            inputs[ROUTE] = keras.Input([len(network.spec.exits)], name=ROUTE)
        known = {**inputs, exit.name: outputs.pop(exit.name)}
        descriptor = outputs.pop(exit.descriptor)
        if detectors:
            known[exit.novelty] = detectors[exit.name].novelty(descriptor, keras.ops)
        done, probabilities, outputs["novelty"], unknown = policy.decide(index, known, keras.ops)
        outputs["answer"] = probabilities * keras.ops.cast(done, "float32")
        outputs["unknown"] = keras.ops.cast(unknown, "float32")
        segments[exit.name] = keras.Model(inputs, outputs)
    return segments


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
    input_spec = spec.input
    chain = input_spec.model_dump(include={"size", "bands", "mean", "nodata"}) | {
        "margins": nodata.MARGIN_LEVELS
        if input_spec.guess_margins and len(input_spec.bands) > 2
        else (),
        "classes": spec.classes,
        "thresholds": spec.thresholds,
        "graphs": {name: sorted(model.input) for name, model in models.items()},
    }
    (folder / "chain.json").write_text(json.dumps(chain, indent=1), encoding="utf-8")
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), trim_blocks=True, keep_trailing_newline=True
    )
    script = templates.get_template("predict.py.jinja").render(
        format=format,
        rule=nodata,
        thresholds=spec.thresholds,
        raster=not input_spec.takes_pictures,
        whole=nodata.marks_whole_pixels(input_spec.dtype, len(input_spec.bands)),
    )
    (folder / "predict.py").write_text(script, encoding="utf-8")


def _run_script(folder: Path, graphs: Segments, images: np.ndarray) -> Answers:
    """Return the answers of the exported script's own loop, on graphs that are already open."""
    script = runpy.run_path(str(folder / "predict.py"))
    found = [script["classify"](image[None].astype(np.float32), graphs) for image in images]
    names = [name for name in graphs if name != ROUTE]
    exits = np.array([names.index(name) for name, _ in found])
    probabilities, novelties, unknown = (
        np.concatenate([outputs[name] for _, outputs in found])
        for name in ("answer", "novelty", "unknown")
    )
    return Answers(exits, probabilities, novelties[:, 0], unknown[:, 0] > 0)
