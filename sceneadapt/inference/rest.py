"""Answering for files and arrays through a model on TF Serving, over REST."""

import base64
import http.client
import json
import os
import re
import urllib.request
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.error import HTTPError

import numpy as np

from sceneadapt.core.pixels import Reading
from sceneadapt.core.predictions import Predictions, joined
from sceneadapt.core.signatures import (
    ANYTHING,
    IMAGE_BYTES,
    SERVER_BATCH,
    SIGNATURES,
    read_answers,
    with_source_bands,
)
from sceneadapt.core.spec import PIXELS, Spec
from sceneadapt.core.workers import in_parallel
from sceneadapt.data.decoding import JPEG_START, PNG_START, decode
from sceneadapt.data.images import AS_TRAINED
from sceneadapt.data.scenes import Scene
from sceneadapt.errors import ServerError, SettingError
from sceneadapt.inference.predictor import answer_scenes, checked_chunks

_ADDRESS = re.compile(
    r"(https?://[^/\s@]+(?:/[^\s?#]*)?/v1/models/[^/:\s]+(?:/(?:versions|labels)/[^/:\s]+)?)"
    r"(?::predict|/)?"
)
_MOST_FILE_BYTES = 2**20  # Past this, an image's pixels at the model's size are less to send.


class Server:
    """One model at a TF Serving address. Threads may share it."""

    def __init__(self, address: str, timeout: float) -> None:
        if not (found := _ADDRESS.fullmatch(address.strip())):
            raise SettingError(
                f"{address} is not the address of a served model. Give all of it, such as "
                "http://localhost:8501/v1/models/scenes."
            )
        if not 0 < timeout <= 86_400:
            raise SettingError(f"--timeout is {timeout}. Give seconds, from above 0 to a day.")
        self.address, self._timeout = found[1], timeout

    def spec(self) -> Spec:
        """Ask for the description of the model that is being served now."""
        try:
            return Spec.model_validate_json(self._ask(ANYTHING, [0])[0])
        except (ValueError, LookupError, TypeError) as error:
            raise ServerError(
                f"{self.address} is not a model that this sceneadapt can read. Give the address "
                "of a `sceneadapt export`, and upgrade sceneadapt if a newer one made it."
            ) from error

    def stream(self, scenes: Iterable[Scene], reading: Reading) -> Iterator[Predictions]:
        """Yield the answers a request at a time, as `Predictor.stream` does."""
        spec = self.spec()
        chunks = checked_chunks(scenes, spec.pixels, reading, SERVER_BATCH)
        return in_parallel(lambda chunk: self._answer(spec, chunk, reading), chunks)

    def _answer(self, spec: Spec, scenes: Sequence[Scene], reading: Reading) -> Predictions:
        parts, rows = [], []
        if reading == AS_TRAINED and spec.pixels.takes_pictures:
            files = {row: data for row, one in enumerate(scenes) if (data := _sendable(one))}
            if files:
                encoded = [{"b64": base64.b64encode(data).decode()} for data in files.values()]
                probabilities, exits = self._run(spec, IMAGE_BYTES, encoded)
                paths = [scenes[row].path for row in files]
                found = Predictions(
                    spec.classes, spec.exit_names, probabilities, exits, exits * 0, paths
                )
                parts = [found.take(np.flatnonzero(exits >= 0).tolist())]
                rows = [row for row, exit in zip(files, exits, strict=True) if exit >= 0]
        # The rest, and any that the server did not classify: here they get an answer or a reason.
        left = sorted({*range(len(scenes))} - {*rows})

        def run(pixels: np.ndarray, _: list[int]) -> tuple[np.ndarray, np.ndarray]:
            return self._run(spec, PIXELS, with_source_bands(pixels, spec.pixels).tolist())

        parts.append(answer_scenes(spec, [scenes[row] for row in left], reading, run))
        return joined(parts).take(np.argsort(rows + left).tolist())

    def _run(self, spec: Spec, name: str, values: list[Any]) -> tuple[np.ndarray, np.ndarray]:
        try:
            probabilities, exits = read_answers(spec, self._ask(name, values))
            if len(exits) == len(values):
                return probabilities, exits
        except (ValueError, LookupError, TypeError):
            pass
        raise ServerError(
            f"The answers from {self.address} do not fit the model that it described. If a new "
            "version has just been loaded, try again, or end the address with /versions/N."
        )

    def _ask(self, name: str, values: list[Any]) -> Any:
        """Return the outputs, in columns, of the signature whose input has this name."""
        body = {"signature_name": SIGNATURES[name], "inputs": {name: values}}
        request = urllib.request.Request(
            f"{self.address}:predict",
            json.dumps(body, separators=(",", ":")).encode(),
            {"Content-Type": "application/json"},
        )
        try:
            with urllib.request.urlopen(request, timeout=self._timeout) as response:
                return json.load(response)["outputs"]
        except HTTPError as error:
            said = error.reason
            with error, suppress(ValueError, LookupError, TypeError, OSError):
                said = json.load(error)["error"]
            raise ServerError(f"{self.address} answered {error.code}: {said}") from error
        except (OSError, http.client.HTTPException) as error:
            reason = getattr(error, "reason", error)
            if isinstance(reason, TimeoutError):
                problem = f"was silent for {self._timeout:g} s. Raise --timeout if it is only busy"
            else:
                problem = f"gave no answer ({reason}). Check that this is TF Serving's REST port"
            raise ServerError(f"{self.address} {problem}.") from error


def _sendable(scene: Scene) -> bytes:
    """Return a scene's bytes if the server would decode them just as `predict` does."""
    data = scene.content if isinstance(scene.content, bytes) else b""
    with suppress(OSError, ValueError):  # Reading its pixels names any error.
        if scene.path and os.path.getsize(scene.path) <= _MOST_FILE_BYTES:
            data = Path(scene.path).read_bytes()
        # The graph finds an orientation only at the start of a JPEG, and paints over lost data.
        if data.startswith(JPEG_START) and data.find(b"Exif\0\0") < 512:
            decode(Scene(content=data), needed=1)
            return data
    return data if data.startswith(PNG_START) and b"eXIf" not in data else b""
