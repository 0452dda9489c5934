"""Finding the images in folders, and counting the files that are none."""

import itertools
import os
import sqlite3
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing

from sceneadapt.data.band_files import join_band_files
from sceneadapt.data.decoding import SUFFIXES
from sceneadapt.data.rasters import is_raster
from sceneadapt.data.scenes import Scene
from sceneadapt.errors import listed, warn
from sceneadapt.storage import remote

_AT_ONCE = 20_000  # Files of one folder that are held in memory.
_CUTS = range(_AT_ONCE - 1200, _AT_ONCE - 100)  # More places than a scene has bands.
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
    return os.path.splitext(remote.without_query(path))[1].casefold()


def is_image(path: str) -> bool:
    """Return whether a file is meant as a scene: by its name, or else because GDAL opens it."""
    if (suffix := suffix_of(path)) in _RASTERS:
        return True
    return suffix not in _DOCUMENTS and os.path.isfile(path) and is_raster(path)


def is_folder(path: str) -> bool:
    """Return whether a path is a folder, here or in an object store."""
    if remote.is_store(path):  # A table may list millions of images, so those are not asked about.
        return suffix_of(path) not in _RASTERS and any(remote.list_store(path))
    return os.path.isdir(path)


def _entries(folder: str) -> Iterator[tuple[str, bool]]:
    """Yield each path in a folder and whether it is a folder, without hidden ones and sidecars."""

    def every() -> Iterator[tuple[str, bool]]:
        if remote.is_remote(folder):
            folders, files = remote.list_store(folder)
            yield from (*((one, True) for one in folders), *((one, False) for one in files))
        else:
            with os.scandir(folder) as entries:
                yield from ((entry.path, entry.is_dir()) for entry in entries)

    for path, nested in every():
        name = os.path.basename(path).casefold()
        if not (
            name.startswith(".") or name in _LITTER or (name.endswith(_SIDECARS) and not nested)
        ):
            yield path, nested


def list_folder(folder: str) -> tuple[list[str], list[str]]:
    """Return a folder's own folders and files in order."""
    entries = sorted(_entries(folder))
    return [p for p, nested in entries if nested], [p for p, nested in entries if not nested]


def _sorted(paths: Iterator[str]) -> Iterator[str]:
    """Yield paths in order. More than a few are sorted on disk, so that memory stays flat."""
    if len(first := list(itertools.islice(paths, _AT_ONCE))) < _AT_ONCE:
        yield from sorted(first)
        return
    with closing(sqlite3.connect("", check_same_thread=False)) as scratch:
        scratch.execute("CREATE TABLE files (path BLOB)")
        rows = ([os.fsencode(path)] for path in itertools.chain(first, paths))
        scratch.executemany("INSERT INTO files VALUES (?)", rows)
        yield from (os.fsdecode(p) for (p,) in scratch.execute("SELECT * FROM files ORDER BY path"))


def _in_runs(paths: Iterator[str]) -> Iterator[list[str]]:
    """Yield sorted paths a run at a time, parted where names differ most: between two scenes."""
    run: list[str] = []
    while len(run := run + list(itertools.islice(paths, _AT_ONCE - len(run)))) == _AT_ONCE:
        shared = {i: len(os.path.commonprefix(run[i - 1 : i + 1])) for i in _CUTS}  # noqa: RUF071
        yield run[: (cut := min(shared, key=shared.__getitem__))]
        run = run[cut:]
    yield run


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
            folders: list[str] = []
            yield from self.scenes_among(_files_in(folder, folders))
            waiting += sorted(folders, reverse=True)

    def scenes_among(self, paths: Iterator[str]) -> Iterator[Scene]:
        """Yield the scenes among the files of one folder, in order."""
        for files in _in_runs(_sorted(paths)):
            scenes = join_band_files(list(filter(is_image, files)))
            used = {file for scene in scenes for file in scene.files}
            self.passed_over += [file for file in files if file not in used]
            yield from scenes

    def report(self) -> None:
        """Warn of the files that were passed over, if there were any."""
        if self.passed_over:
            kinds = Counter(suffix_of(path) or "no suffix" for path in self.passed_over)
            counts = listed(f"{count:,} {kind}" for kind, count in kinds.most_common())
            warn(
                f"Passed over {len(self.passed_over):,} files that are not scenes ({counts}), such "
                f"as {self.passed_over[0]}."
            )


def _files_in(folder: str, folders: list[str]) -> Iterator[str]:
    """Yield a folder's files, and add its folders to `folders`."""
    for path, nested in _entries(folder):
        if nested:
            folders.append(path)
        else:
            yield path


def _leads_away(real: str, top: str, other_classes: Collection[str]) -> bool:
    if top.startswith(os.path.join(real, "")):
        return True
    while real != top and real not in other_classes and real != os.path.dirname(real):
        real = os.path.dirname(real)
    return real != top and real in other_classes
