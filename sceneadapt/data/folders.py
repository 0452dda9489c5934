"""Finding the images in folders, and counting the files that are none."""

import os
from collections import Counter
from collections.abc import Collection, Iterator

from sceneadapt.data.band_files import join_band_files
from sceneadapt.data.decoding import SUFFIXES
from sceneadapt.data.rasters import is_raster
from sceneadapt.data.scenes import Scene
from sceneadapt.errors import listed, warn

ARCHIVES = frozenset({".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".7z", ".rar"})
_LITTER = frozenset(
    {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "thumbs.db", "desktop.ini"}
)
# Parts of a raster that lie beside it, some of which GDAL would open as images of their own.
_SIDECARS = (
    *(".aux.xml", ".aux", ".ovr", ".msk", ".rrd", ".ige", ".hdr", ".stx", ".prj", ".qml", ".rpb"),
    *(".imd", ".rdc", ".wld", ".tfw", ".tifw", ".jgw", ".jpgw", ".pgw", ".pngw", ".j2w", ".bpw"),
)
# Never scenes, though GDAL reads some of them as grids or pages.
_DOCUMENTS = ARCHIVES | {
    ".txt",
    ".csv",
    ".tsv",
    ".json",
    ".geojson",
    ".xml",
    ".md",
    ".html",
    ".pdf",
}
# Always meant as scenes, so one that cannot be opened is an error and is not passed over.
_RASTERS = SUFFIXES | {
    ".img",
    ".vrt",
    ".gif",
    ".ntf",
    ".nitf",
    ".bil",
    ".bsq",
    ".bip",
    ".sid",
    ".ecw",
}


def suffix_of(path: str) -> str:
    """Return a file's suffix in lower case."""
    return os.path.splitext(path)[1].casefold()


def is_image(path: str) -> bool:
    """Return whether a file is meant as a scene: by its name, or else because GDAL opens it."""
    if (suffix := suffix_of(path)) in _RASTERS:
        return True
    return suffix not in _DOCUMENTS and os.path.isfile(path) and is_raster(path)


def list_folder(folder: str) -> tuple[list[str], list[str]]:
    """Return a folder's own folders and files in order, without hidden ones and sidecars."""
    folders, files = [], []
    with os.scandir(folder) as entries:
        for entry in entries:
            name = entry.name.casefold()
            if name.startswith(".") or name in _LITTER:
                continue
            if entry.is_dir():
                folders.append(entry.path)
            elif not name.endswith(_SIDECARS):
                files.append(entry.path)
    return sorted(folders), sorted(files)


class Walk:
    """Finds the scenes below folders, and keeps the files that it passes over."""

    def __init__(self) -> None:
        self.passed_over: list[str] = []

    def scenes_below(self, top: str, other_classes: Collection[str] = ()) -> Iterator[Scene]:
        """Yield a folder's own scenes, then those of each folder in it.

        A link is not followed back up the tree, nor to a folder that has been read, nor into any
        of `other_classes`, which are real paths.
        """
        real_top = os.path.realpath(top)
        read, waiting = set(), [top]
        while waiting:
            real = os.path.realpath(folder := waiting.pop())
            if real in read or (folder != top and _leads_away(real, real_top, other_classes)):
                continue
            read.add(real)
            folders, files = list_folder(folder)
            scenes = join_band_files(list(filter(is_image, files)))
            used = {file for scene in scenes for file in scene.files}
            self.passed_over += [file for file in files if file not in used]
            yield from scenes
            waiting += reversed(folders)

    def report(self) -> None:
        """Warn of the files that were passed over, if there were any."""
        if self.passed_over:
            kinds = Counter(suffix_of(path) or "no suffix" for path in self.passed_over)
            counts = listed(f"{count:,} {kind}" for kind, count in kinds.most_common())
            warn(
                f"Passed over {len(self.passed_over):,} files that are not scenes ({counts}), such "
                f"as {self.passed_over[0]}."
            )


def _leads_away(real: str, top: str, other_classes: Collection[str]) -> bool:
    if top.startswith(os.path.join(real, "")):
        return True
    while real != top and real not in other_classes and real != os.path.dirname(real):
        real = os.path.dirname(real)
    return real != top and real in other_classes
