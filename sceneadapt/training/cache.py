"""Tensors that training reads many times."""

import math
import mmap
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sceneadapt.errors import TrainingError
from sceneadapt.parallel import shares
from sceneadapt.training.augmentation import ORDER
from sceneadapt.training.pipeline import Source

_HALF_MAX = float(np.finfo(np.float16).max)


@dataclass(frozen=True)
class CachedTensor:
    """One tensor's shape for an image, its type, and how many views of each image are kept."""

    shape: tuple[int, ...]
    dtype: str
    views: int = 1


class Cache:
    """Named tensors as `[views, images, ...]`: in memory, or past `gigabytes` in unnamed files."""

    def __init__(
        self, kinds: Mapping[str, CachedTensor], images: int, gigabytes: float, disk: Path
    ) -> None:
        total = images * sum(
            one.views * math.prod(one.shape) * np.dtype(one.dtype).itemsize
            for one in kinds.values()
        )
        spills = total > gigabytes * 2**30
        if spills and total > (free := shutil.disk_usage(disk).free):
            raise TrainingError(
                f"The cached features need {total / 2**30:.1f} GB, but {disk} has "
                f"{free / 2**30:.1f} GB free. Make room, or lower `views` or `size` in a recipe."
            )
        self.arrays: dict[str, np.ndarray] = {}
        self._files: list[mmap.mmap] = []
        for name, kind in kinds.items():
            shape = kind.views, images, *kind.shape
            if not spills:
                self.arrays[name] = np.empty(shape, kind.dtype)
            else:
                self._files.append(
                    _mapped_file(disk, math.prod(shape) * np.dtype(kind.dtype).itemsize)
                )
                self.arrays[name] = np.ndarray(shape, kind.dtype, self._files[-1])

    def _release(self) -> None:
        """Leave the files' pages to the system's cache, out of this process's own memory."""
        for file in self._files if hasattr(mmap, "MADV_DONTNEED") else ():
            file.madvise(mmap.MADV_DONTNEED)

    def narrowed(self, index: int, known: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Return the tensors that this cache keeps of one view, in its own types."""
        return {
            name: _as_type(known[name], array.dtype)
            for name, array in self.arrays.items()
            if index < len(array)
        }

    def store(self, index: int, rows: list[int], known: Mapping[str, np.ndarray]) -> None:
        """Keep this cache's tensors from what `sweep` yielded."""
        for name, values in self.narrowed(index, known).items():
            self.arrays[name][index, rows] = values
        self._release()

    def chunks(self, name: str) -> Iterator[tuple[list[int], dict[str, np.ndarray]]]:
        """Yield some rows at a time, with one tensor's first view of them."""
        for rows in shares(self.arrays[name].shape[1], 128):
            self._release()
            yield list(rows), {name: self.arrays[name][0, rows.start : rows.stop]}

    def source(self, names: Sequence[str], images: np.ndarray) -> Source:
        """Return some tensors of some images, as a source that gives each in a random view."""
        arrays = {name: self.arrays[name] for name in names}

        def read(rows: np.ndarray, draws: np.ndarray) -> dict[str, np.ndarray]:
            self._release()
            return {name: array[draws % len(array), images[rows]] for name, array in arrays.items()}

        return Source(
            {name: (array.shape[2:], array.dtype.name) for name, array in arrays.items()},
            read,
            [name for name, array in arrays.items() if array.ndim == 5 and len(array) < len(ORDER)],
        )


def _as_type(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if dtype == np.float16 != values.dtype:
        values = values.clip(-_HALF_MAX, _HALF_MAX)
    return np.ascontiguousarray(values, dtype)


def _mapped_file(folder: Path, size: int) -> mmap.mmap:
    with tempfile.TemporaryFile(dir=folder) as file:
        # A full disk is an error here, where a write to a mapped hole would kill the process.
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, size)
        file.truncate(size)
        return mmap.mmap(file.fileno(), size)
