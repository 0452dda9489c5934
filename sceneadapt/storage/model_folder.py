"""The model folder: what is in it, and reading it back with every damage named."""

import hashlib
import json
import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError
from safetensors.numpy import load_file, save

from sceneadapt.errors import ModelError, RemoteError
from sceneadapt.policy.calibration import Calibration
from sceneadapt.policy.novelty import Detector, from_arrays
from sceneadapt.spec.inputs import Frozen, PathLike
from sceneadapt.spec.model import Spec
from sceneadapt.storage import remote
from sceneadapt.storage.migrations import FORMAT_VERSION, migrate_card, migrate_split_record
from sceneadapt.storage.outputs import staged

MODEL_IN_RUN = "model"
CARD = "model.json"
WEIGHTS = "weights.safetensors"
NOVELTY = "novelty.safetensors"
SPLIT_RECORD = "seen.safetensors"
_MOST_BYTES = 2**31  # Of one file.


class Card(Frozen):
    """The contents of `model.json`.

    Attributes:
        format_version: Of the whole folder.
        spec: The model, with its class names and input scaling.
        calibration: Gives the exits' threshold for any budget.
        provenance: Where the model came from. Nothing depends on it.
        files: The CRC-32 of each other file in the folder.
        checksum: The CRC-32 of the rest of this one, whatever its spacing. Version 1 has none.
    """

    format_version: int = FORMAT_VERSION
    spec: Spec
    calibration: Calibration = Calibration()
    provenance: dict[str, Any] = {}
    files: dict[str, int] = {}
    checksum: int | None = None


def graph_file(exit_name: str) -> str:
    """Return the name of the ONNX file that takes an image as far as this exit."""
    return f"{exit_name}.onnx"


@dataclass(frozen=True)
class ModelFolder:
    """A model folder that has been found and whose card has been read."""

    path: Path
    card: Card

    def file(self, name: str) -> Path:
        """Return the path of one of its files, having checked that it is as it was written."""
        path = self.path / name
        if not path.is_file() or checksum(path) != self.card.files.get(name):
            raise damaged_model(self.path, f"{name} is {'changed' if path.exists() else 'missing'}")
        return path

    def weights(self) -> dict[str, np.ndarray]:
        """Return the weights by `layer/variable`."""
        return load_file(self.file(WEIGHTS))

    def detectors(self) -> dict[str, Detector]:
        """Return each exit's novelty detector, if the model has been calibrated with them."""
        if not self.card.calibration.novelties:
            return {}
        return from_arrays(load_file(self.file(NOVELTY)), self.card.spec.exit_names)

    def split_record(self) -> dict[str, np.ndarray]:
        """Return the record of the images in each split of the run that made the model."""
        return migrate_split_record(load_file(self.file(SPLIT_RECORD)))


def open_folder(model: PathLike) -> ModelFolder:
    """Open a model folder, or the one inside a run. One at a URL is copied here first."""
    given = _local_copy(str(model)) if remote.is_remote(model) else Path(model)
    path = given if (given / CARD).is_file() else given / MODEL_IN_RUN
    if not (path / CARD).is_file():
        what = f"holds no {CARD}" if given.exists() else "does not exist"
        raise ModelError(
            f"{model} {what}. Give the --out folder of a finished `sceneadapt train`, or the "
            "model folder inside it. If training was stopped, the same command finishes it."
        )
    try:
        stored = json.loads((path / CARD).read_bytes())
        if stored["format_version"] > FORMAT_VERSION:
            raise ModelError(
                f"{path} has format version {stored['format_version']}, but this sceneadapt reads "
                f"up to {FORMAT_VERSION}. Upgrade sceneadapt."
            )
        if stored["format_version"] > 1 and stored["checksum"] != _card_checksum(stored):
            raise damaged_model(path, f"{CARD} has been edited")
        return ModelFolder(path.absolute(), Card.model_validate(migrate_card(stored)))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise damaged_model(path, f"in {CARD}, {where}: {first['msg']}") from error
    except (ValueError, KeyError, TypeError) as error:
        raise damaged_model(path, f"{CARD} is not a model's description") from error


def _local_copy(url: str) -> Path:
    """Return a folder in the cache. Only the card is fetched again, and it names the folder."""
    for folder in (remote.below(url, MODEL_IN_RUN), url):
        try:
            text = remote.fetch(remote.below(folder, CARD), _MOST_BYTES)
            files = dict(json.loads(text)["files"])
            break
        except (RemoteError, ValueError, KeyError, TypeError) as error:
            if folder == url:
                raise ModelError(
                    f"There is no model at {url}: {error} A model that TF Serving runs has an "
                    "address such as http://localhost:8501/v1/models/scenes."
                ) from None
    name = remote.without_query(url).rstrip("/").removesuffix(f"/{MODEL_IN_RUN}").rpartition("/")[2]
    copy = remote.cache_folder("models", hashlib.sha256(text).hexdigest()[:32], _plain(name))
    if not (copy / CARD).is_file():
        with staged(copy) as draft:
            draft.mkdir()
            for name, expected in files.items():
                with (draft / _plain(name)).open("wb") as file:
                    remote.download(remote.below(folder, name), file, _MOST_BYTES)
                if checksum(draft / _plain(name)) != expected:
                    raise damaged_model(url, f"{name} is changed")
            (draft / CARD).write_bytes(text)
    return copy


def _plain(name: str) -> str:
    """Return a name that cannot lead out of its folder."""
    return re.sub(r"^\.|[^\w.-]", "_", name.rpartition("@")[2])


def finish_folder(path: Path, card: Card, seen: Mapping[str, np.ndarray]) -> None:
    """Complete a folder that holds the weights and graphs."""
    # `save_file` would make files that only this user can read, and hide why a write failed.
    (path / SPLIT_RECORD).write_bytes(save(dict(seen)))
    files = {file.name: checksum(file) for file in sorted(path.iterdir())}
    stored = json.loads(card.model_copy(update={"files": files}).model_dump_json())
    text = json.dumps(stored | {"checksum": _card_checksum(stored)}, indent=1, ensure_ascii=False)
    (path / CARD).write_text(text, encoding="utf-8")


def _card_checksum(stored: Mapping[str, Any]) -> int:
    return zlib.crc32(json.dumps({**stored, "checksum": None}, sort_keys=True).encode())


def checksum(path: Path) -> int:
    """Return a file's CRC-32."""
    value = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            value = zlib.crc32(block, value)
    return value


def damaged_model(path: PathLike, detail: str) -> ModelError:
    """Return the error for a model folder that is not as training wrote it."""
    return ModelError(f"The model in {path} is damaged: {detail}. Copy the whole folder again.")
