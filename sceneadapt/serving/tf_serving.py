"""Publishing a SavedModel under the next version number, with what TF Serving needs beside it."""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from sceneadapt import progress
from sceneadapt.errors import ExportError
from sceneadapt.frameworks import as_os_error, quiet
from sceneadapt.inference.classifier import Classifier
from sceneadapt.inference.signatures import (
    IMAGE_BYTES,
    SERVER_BATCH,
    SIGNATURES,
    read_answers,
    takes_encoded,
    with_source_bands,
)
from sceneadapt.models.assembly import Network
from sceneadapt.reports.pictures import encode
from sceneadapt.serving.probes import probe_images, require_same
from sceneadapt.serving.saved_model import write_saved_model
from sceneadapt.serving.sessions import serve
from sceneadapt.serving.warm_up import write_warm_up
from sceneadapt.spec.model import PIXELS
from sceneadapt.storage.outputs import flush_to_disk, scratch_beside

_MODEL_CONFIG = """\
# For --model_config_file. base_path is where the server sees this folder.
model_config_list {{
  config {{
    name: "{name}"
    base_path: "/models/{name}"
    model_platform: "tensorflow"
  }}
}}
"""
_BATCHING_CONFIG = f"""\
# For --enable_batching --batching_parameters_file.
enable_large_batch_splitting {{ value: true }}
# The images that run together. Tune this one.
max_execution_batch_size {{ value: {SERVER_BATCH} }}
# The most images in one request. It must be no less than the above.
max_batch_size {{ value: 1024 }}
batch_timeout_micros {{ value: 2000 }}
max_enqueued_batches {{ value: 1024 }}
# Padding would give smaller images a black border, and so a wrong answer.
pad_variable_length_inputs: false
"""


def publish_saved_model(network: Network, classifier: Classifier, base: Path) -> Path:
    """Write, check and only then number an export: TF Serving loads any number at once."""
    input_spec = network.spec.input
    with (
        scratch_beside(base / "saved_model") as draft,
        progress.bar("Exporting and checking", 2) as advance,
        as_os_error(),
    ):
        with quiet():
            write_saved_model(network, classifier, draft)
        advance(1)
        images = probe_images(network, classifier)
        expected = classifier.run(images)
        requests = {PIXELS: with_source_bands(images, input_spec)}
        if takes_encoded(input_spec):
            files = [encode(one.astype(input_spec.dtype), ".png") for one in requests[PIXELS]]
            requests[IMAGE_BYTES] = np.array(files, object)
        write_warm_up(draft, requests, expected.exits)
        for name, outputs in serve(draft, requests).items():
            try:
                found = read_answers(network.spec, outputs)
            except ValueError as error:
                raise ExportError(f"The SavedModel was not published: {error}.") from error
            require_same(f"The SavedModel's {SIGNATURES[name]}", found, expected)
        advance(1)
        flush_to_disk(draft)
        _write_configs(base)
        return _number(draft, base)


def _write_configs(base: Path) -> None:
    name = re.sub(r"[^\w.-]", "_", base.resolve().name, flags=re.ASCII)
    configs = {"models": _MODEL_CONFIG.format(name=name), "batching": _BATCHING_CONFIG}
    for kind, text in configs.items():
        # One that is there may have been tuned.
        with suppress(FileExistsError), (base / f"{kind}.config").open("x") as file:
            file.write(text)


def _number(draft: Path, base: Path) -> Path:
    while True:
        taken = [int(one.name) for one in base.iterdir() if one.name.isdecimal()]
        target = base / str(max(taken, default=0) + 1)
        try:
            return draft.rename(target)
        except OSError:
            if not target.exists():  # Otherwise another export has just taken that number.
                raise
