"""Holding an export to the answers of `predict`."""

import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from sceneadapt.core.pixels import Pixels
from sceneadapt.core.predictions import Predictions, joined
from sceneadapt.core.spec import PIXELS
from sceneadapt.data import synthetic
from sceneadapt.errors import ExportError
from sceneadapt.exporting import session_loader
from sceneadapt.exporting.saved_model import IMAGE_BYTES, SIGNATURES
from sceneadapt.exporting.serving_images import takes_encoded
from sceneadapt.inference.predictor import Predictor
from sceneadapt.reports.pictures import encode

TOLERANCE = 2e-3


def probe_images(pixels: Pixels, count: int = 24) -> np.ndarray:
    """Return synthetic scenes as `[count, size, size, source bands]` in the model's own range."""
    random = np.random.default_rng(0)
    labels = list(synthetic.SCENES)
    scenes = np.stack(
        [synthetic.draw(labels[i % len(labels)], random, pixels.size) for i in range(count)]
    )
    scenes = scenes[..., np.arange(pixels.source_bands) % 3]
    if pixels.dtype == "uint8":
        return scenes
    spread = (scenes - scenes.mean()) / scenes.std() * np.mean(pixels.deviation)
    return np.clip(spread + np.mean(pixels.mean), *pixels.value_range).astype(pixels.dtype)


def check_saved_model(path: Path, predictor: Predictor) -> None:
    """Raise `ExportError` unless both signatures answer as `predictor` does."""
    pixels = predictor.spec.pixels
    images = probe_images(pixels)
    encoded = [encode(image, ".png") for image in images] if takes_encoded(pixels) else []
    expected = joined(list(predictor.stream(list(images))))
    for signature, answers in serve(path, images.astype(pixels.array_dtype), encoded).items():
        require_same(f"The SavedModel's {signature}", answers, expected)


def serve(
    path: Path, images: np.ndarray, encoded: Sequence[bytes]
) -> dict[str, dict[str, np.ndarray]]:
    """Return each signature's outputs for these inputs, from a fresh process's session loader."""
    lengths = np.array([len(data) for data in encoded], int)
    requests = {SIGNATURES[PIXELS]: images}
    if encoded:
        rows = b"".join(data.ljust(lengths.max()) for data in encoded)
        requests[SIGNATURES[IMAGE_BYTES]] = np.frombuffer(rows, np.uint8).reshape(len(encoded), -1)
    with tempfile.TemporaryDirectory() as scratch:
        sent, received = Path(scratch, "requests.npz"), Path(scratch, "answers.npz")
        np.savez(sent, lengths=lengths, **requests)  # type: ignore[arg-type]
        command = [
            sys.executable,
            "-P",
            session_loader.__file__,
            str(path),
            str(sent),
            str(received),
        ]
        result = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if result.returncode:
            raise ExportError(
                f"The SavedModel does not run, so it was not published:\n{result.stderr[-1500:]}"
            )
        answers: dict[str, dict[str, np.ndarray]] = {name: {} for name in requests}
        with np.load(received) as stored:
            for key, values in stored.items():
                signature, output = key.split("/")
                answers[signature][output] = values
    return answers


def require_same(what: str, answers: Mapping[str, np.ndarray], expected: Predictions) -> None:
    """Raise `ExportError` unless an export's outputs are the expected ones."""
    close = abs(answers["probabilities"] - expected.probabilities).max(axis=1) <= TOLERANCE
    same = close & (answers["label"] == expected.labels) & (answers["exit"] == expected.exits)
    # Rounding may tip one image that lies on a threshold, or between two classes.
    if (differing := int((~same).sum())) > 1:
        raise ExportError(
            f"{what} differs from predict on {differing} of {len(same)} check images, so it was "
            "not published. Please report this with your TensorFlow and Keras versions."
        )
