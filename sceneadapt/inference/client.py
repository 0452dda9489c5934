"""A model that TF Serving runs, over REST: `connect` and `Client`."""

import base64
import copy
import functools
import json
import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from sceneadapt.data.decoding import JPEG_START, PNG_START, decode
from sceneadapt.data.reader import AS_TRAINED
from sceneadapt.data.scenes import Scene
from sceneadapt.errors import ServerError, SettingError
from sceneadapt.inference.predictor import (
    Predictor,
    answer_scenes,
    checked_chunks,
    collect,
    fetched_ahead,
    remarking_unknown,
)
from sceneadapt.inference.signatures import (
    ANYTHING,
    IMAGE_BYTES,
    SERVER_BATCH,
    SIGNATURES,
    read_answers,
    with_source_bands,
)
from sceneadapt.parallel import in_parallel
from sceneadapt.policy.chain import Answers
from sceneadapt.spec.arguments import checked
from sceneadapt.spec.inputs import Reading
from sceneadapt.spec.model import PIXELS, Spec
from sceneadapt.spec.predictions import Predictions, joined
from sceneadapt.spec.recipe import DEFAULT_MAX_UNKNOWN
from sceneadapt.storage.network import BUSY_STATUSES, Busy, connections, retried, waiters

_ADDRESS = re.compile(
    r"(https?://[^/\s@]+(?:/[^\s?#]*)?/v1/models/[^/:\s]+(?:/(?:versions|labels)/[^/:\s]+)?)"
    r"(?::predict|/)?"
)
_MOST_FILE_BYTES = 2**20  # Past this, an image's pixels at the model's size are less to send.


@checked
def connect(address: str, *, timeout: float = 60) -> "Client":
    """Return a client with a classifier's `predict` and `stream`. It never imports TensorFlow.

    Args:
        address: Of an exported model. It may end in `/versions/N`.
        timeout: The seconds that each request may take, with its retries.

    Example:
        >>> client = sceneadapt.connect("http://localhost:8501/v1/models/scenes")
        >>> client.predict("new_images/").labels
    """
    return Client(address, timeout)


class Client(Predictor):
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
        self._stopped: Future[None] | None = None  # Ends the waits of one job's threads.

    @property
    def classes(self) -> tuple[str, ...]:
        """The class names of the version that is being served now."""
        return self._spec().classes

    def __repr__(self) -> str:
        return f"<Client of {self.address}>"

    def _spec(self) -> Spec:
        """Ask for the description of the model that is being served now."""
        try:
            return Spec.model_validate_json(self._ask(ANYTHING, [0])[0])
        except (ValueError, LookupError, TypeError) as error:
            raise ServerError(
                f"{self.address} is not a model that this sceneadapt can read. Give the address "
                "of a `sceneadapt export`, and upgrade sceneadapt if a newer one made it."
            ) from error

    def _answer(self, scenes: Iterable[Scene], options: Mapping[str, Any]) -> Iterator[Predictions]:
        budgets = options["max_accuracy_drop"], options["max_unknown"]
        if budgets != (None, None) or options["early_exit"] is False:
            raise SettingError(
                "A served model's budget is fixed. Give --max-accuracy-drop, --no-early-exit or "
                "--max-unknown to `sceneadapt export` instead."
            )
        if options["cluster"]:
            raise SettingError("--cluster runs a model folder. A server has its own machines.")
        spec, reading = self._spec(), Reading.of(options)
        chunks = fetched_ahead(checked_chunks(scenes, spec.input, reading, SERVER_BATCH))
        job = copy.copy(self)
        stopped = job._stopped = Future[None]()
        work = functools.partial(job._answer_chunk, spec, reading=reading)
        parts = in_parallel(work, chunks, lambda: stopped.set_result(None))
        return remarking_unknown(parts, DEFAULT_MAX_UNKNOWN)

    def identity(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """Return the served model's description, and its answer for noise, which tells versions
        apart."""
        spec = self._spec()
        noise = np.random.default_rng(0).integers(1, 255, (1, *spec.input.shape))
        answers = self._run(spec, PIXELS, with_source_bands(noise, spec.input).tolist())
        return {"model": [spec.model_dump_json(), answers.probabilities.round(3).tolist()]}

    def _answer_chunk(self, spec: Spec, scenes: Sequence[Scene], reading: Reading) -> Predictions:
        sendable = scenes if reading == AS_TRAINED and spec.input.takes_pictures else ()
        files = {row: data for row, one in enumerate(sendable) if (data := _sendable(one))}
        encoded = [{"b64": base64.b64encode(data).decode()} for data in files.values()]
        sent = collect(
            spec, scenes, list(files), self._run(spec, IMAGE_BYTES, encoded) if files else None
        )
        # The rest, and any that the server did not classify: here they get an answer or a reason.
        left = np.flatnonzero(sent.exit_indices < 0)

        def run(pixels: np.ndarray) -> Answers:
            return self._run(spec, PIXELS, with_source_bands(pixels, spec.input).tolist())

        rows = np.arange(len(scenes))
        rows[left] = len(scenes) + np.arange(len(left))
        rest = answer_scenes(spec, [scenes[row] for row in left.tolist()], reading, run)
        return joined([sent, rest]).take(rows.tolist())

    def _run(self, spec: Spec, name: str, values: list[Any]) -> Answers:
        with suppress(ValueError, LookupError, TypeError):
            if len((answers := read_answers(spec, self._ask(name, values))).exits) == len(values):
                return answers
        raise ServerError(
            f"The answers from {self.address} do not fit the model that it described. If a new "
            "version has just been loaded, try again, or end the address with /versions/N."
        )

    def _ask(self, name: str, values: list[Any]) -> Any:
        """Return the outputs, in columns, of the signature whose input has this name."""
        body = json.dumps({"signature_name": SIGNATURES[name], "inputs": {name: values}})
        deadline = time.monotonic() + self._timeout
        # A socket's own time-out starts again with each byte, so another thread does the waiting.
        asking = waiters().submit(retried, lambda: self._post(body, deadline), deadline)
        wait(filter(None, (asking, self._stopped)), self._timeout, FIRST_COMPLETED)
        try:
            return asking.result(0)
        except TimeoutError:
            raise ServerError(
                f"{self.address} did not answer in {self._timeout:g} s. If it is busy, raise "
                "--timeout."
            ) from None
        except Busy as error:
            raise ServerError(f"{self.address} {error}") from None

    def _post(self, body: str, deadline: float) -> Any:
        """Ask once. A prediction changes nothing on the server, so it is safe to ask again."""
        import urllib3  # Local predictions need no HTTP modules.

        try:
            response = connections(self.address).request(
                "POST",
                f"{self.address}:predict",
                body=body,
                headers={"Content-Type": "application/json"},
                timeout=max(deadline - time.monotonic(), 0.01),
                retries=False,
            )
        except urllib3.exceptions.ReadTimeoutError as error:
            raise TimeoutError from error
        except urllib3.exceptions.HTTPError as error:
            raise Busy(
                f"gave no answer ({error.__cause__ or error}). Check that this is TF Serving's "
                "REST port."
            ) from error
        if response.status == 200:
            return response.json()["outputs"]
        said = response.reason
        with suppress(ValueError, LookupError, TypeError):
            said = response.json()["error"]
        if response.status in BUSY_STATUSES:
            raise Busy(f"answered {response.status}: {said}")
        raise ServerError(f"{self.address} answered {response.status}: {said}")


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
