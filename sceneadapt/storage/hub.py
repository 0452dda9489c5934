"""Fetching pretrained weights."""

from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from sceneadapt import progress
from sceneadapt.errors import ModelError
from sceneadapt.spec.catalog import Pretrained
from sceneadapt.spec.inputs import PathLike

_FILE = "model.safetensors"


def fetch_weights(record: Pretrained, local: PathLike | None = None) -> dict[str, np.ndarray]:
    """Return published weights under timm's names, from `local`, the cache or the hub."""
    path = Path(local) if local else _download(record.repository, record.revision)
    try:
        return load_file(path)
    except (OSError, SafetensorError) as error:
        what = "is not a safetensors file" if path.exists() else "does not exist"
        raise ModelError(
            f"{path} {what}. --weights takes a copy of {_FILE} from {record.repository}."
        ) from error


def _download(repository: str, revision: str) -> Path:
    import huggingface_hub

    # The cache comes first so that a run neither waits for the network nor changes with it.
    cached = huggingface_hub.try_to_load_from_cache(repository, _FILE, revision=revision)
    if isinstance(cached, str):
        return Path(cached)
    progress.remark(f"Downloading pretrained weights: {repository}")
    try:
        return Path(huggingface_hub.hf_hub_download(repository, _FILE, revision=revision))
    except Exception as error:  # The hub's client raises its HTTP library's errors as well.
        raise ModelError(
            f"The pretrained weights {repository} are not cached and could not be downloaded "
            f"({type(error).__name__}). Connect to the network, or copy {_FILE} from "
            f"https://huggingface.co/{repository} and pass it with --weights. A router takes its "
            f"own as `router: {{weights: FILE}}` in a recipe, and needs --groups offline."
        ) from error
