"""CSV manifests: `path,label[,split][,group]`."""

import os
from collections.abc import Iterable
from pathlib import Path

from sceneadapt.core.outputs import write_csv
from sceneadapt.data.scenes import SPLITS, Scene, split_named
from sceneadapt.data.tables import read_table

_ALIASES = {
    **dict.fromkeys(("file", "filename", "filepath", "image", "imagepath"), "path"),
    **dict.fromkeys(("class", "classname", "category"), "label"),
    **dict.fromkeys(("subset", "partition", "set"), "split"),
}


def read_manifest(path: Path) -> list[Scene]:
    """List the scenes of a manifest. Its paths count from its own folder."""
    scenes = []
    folder = os.path.dirname(path)
    for row in read_table(path, ("path", "label"), ("split", "group"), _ALIASES):
        split = split_named(row["split"]) if row["split"] else ""
        if split is None:
            raise row.error(f"the split is {row['split']!r}. Use one of: {', '.join(SPLITS)}.")
        file = os.path.join(folder, row["path"].replace("\\", "/"))
        scenes.append(Scene(file, row["label"], split, row["group"]))
    return scenes


def write_manifest(path: Path, scenes: Iterable[Scene]) -> None:
    """Write scenes as a manifest with absolute paths."""
    rows = [(os.path.abspath(s.path), s.label, s.split, s.group) for s in scenes]
    write_csv(path, [("path", "label", "split", "group"), *rows])
