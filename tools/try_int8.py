"""Weigh int8 against the other way to trade accuracy for speed: a larger budget for early exit.

    python tools/try_int8.py RUN

It needs `nncf`, which the package does not depend on. Each exit is quantised on 300 training
images, its threshold is calibrated again, and both forms are scored on the validation split.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import sceneadapt
from sceneadapt.data.manifests import read_manifest
from sceneadapt.data.reader import AS_TRAINED, glance, read_batch
from sceneadapt.evaluation.scoring import class_indices
from sceneadapt.inference.runtime import Graph, batch_for, openvino
from sceneadapt.policy.calibration import calibrate_exits
from sceneadapt.policy.chain import Segments, every_exit
from sceneadapt.policy.stopping import Policy
from sceneadapt.storage.model_folder import graph_file


def quantised(classifier: sceneadapt.Classifier, pixels: np.ndarray) -> Segments:
    """Return the model's graphs in int8."""
    os.environ["NNCF_CI"] = "1"  # Turns its telemetry off.
    import nncf

    known, graphs = {"pixels": pixels}, {}
    for exit in classifier.spec.exits:
        known.setdefault(classifier.spec.input_at(exit.scale), glance(pixels, exit.scale))
        model = openvino().Core().read_model(classifier.path / graph_file(exit.name))
        names = [port.any_name for port in model.inputs]
        samples = [
            {name: known[name][row : row + 1] for name in names} for row in range(len(pixels))
        ]
        heads = nncf.IgnoredScope(types=["MatMul"])
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "int8.xml")
            model = nncf.quantize(model, nncf.Dataset(samples), ignored_scope=heads)
            openvino().save_model(model, path, compress_to_fp16=False)
            graphs[exit.name] = Graph(path, batch_for(exit.scale))
        known |= classifier.segments[exit.name](known)
    return graphs


def main(run: str) -> None:
    """Print the rate and the validation accuracy of each form at each budget."""
    classifier, scenes = sceneadapt.load(run), read_manifest(Path(run, "split.csv"))
    spec = classifier.spec
    training = np.random.default_rng(0).permutation([s for s in scenes if s.split == "train"])
    validation = [scene for scene in scenes if scene.split == "validation"]
    truth = class_indices(validation, spec.classes)
    samples, pixels = (
        read_batch(some, spec.input, AS_TRAINED).pixels for some in (training[:300], validation)
    )
    for form, segments in {
        "float32": classifier.segments,
        "int8": quantised(classifier, samples),
    }.items():
        outputs = every_exit(segments, pixels)
        calibration = calibrate_exits([outputs[name] for name in spec.exit_names], truth, 0)
        classifier.segments.update(segments)
        for budget in (0.5, 1, 2):
            classifier.policy = Policy(spec, calibration, budget)
            started = time.perf_counter()
            found = classifier.predict(validation * 2)
            rate = len(found) / (time.perf_counter() - started)
            accuracy = np.mean(found.label_indices == np.tile(truth, 2))
            print(f"{form}, budget {budget}: {rate:.0f} images/s at {accuracy:.2%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
