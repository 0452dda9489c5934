"""From whatever the user gave as DATA to a list of scenes."""

import os
from dataclasses import replace
from pathlib import Path

from sceneadapt.core.outputs import PathLike
from sceneadapt.data import tfds
from sceneadapt.data.decoding import SUFFIXES
from sceneadapt.data.folders import read_folders
from sceneadapt.data.manifests import read_manifest
from sceneadapt.data.scenes import Scene, usual_spellings
from sceneadapt.errors import DataError


def list_scenes(data: PathLike) -> list[Scene]:
    """List the scenes of a folder, a manifest or `tfds:NAME` without opening any image.

    The order is by path, so that the order of a manifest's rows changes no result.
    """
    name = os.fspath(data)
    path = (
        tfds.unpack(name.removeprefix(tfds.PREFIX)) if name.startswith(tfds.PREFIX) else Path(data)
    )
    if path.is_dir():
        scenes = read_folders(path)
    elif path.is_file() and path.suffix.casefold() not in SUFFIXES:
        scenes = read_manifest(path)
    else:
        raise DataError(
            f"{data} {'is one image' if path.exists() else 'does not exist'}. "
            "Give a folder of class folders, or a CSV file with the columns path,label."
        )
    usual = usual_spellings(scene.label for scene in scenes)
    if garbled := [name for name in usual if name.encode(errors="ignore").decode() != name]:
        raise DataError(f"The class folder {garbled[0]!a} is not named in UTF-8. Rename it.")
    scenes = [s if usual[s.label] == s.label else replace(s, label=usual[s.label]) for s in scenes]
    return sorted(dict.fromkeys(scenes), key=lambda scene: (scene.path, scene.label, scene.split))
