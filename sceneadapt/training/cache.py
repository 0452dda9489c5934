"""Tensors that training reads many times."""

import math
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from sceneadapt.training.pipeline import Source

CACHE_BYTES = 1536 * 2**20  # A larger cache goes to disk.
_HALF_MAX = float(np.finfo(np.float16).max)


class Cache:
    """Named tensors for each view of each image: in memory, or in unnamed files if they are large."""

    def __init__(
        self, kinds: Mapping[str, tuple[tuple[int, ...], str]], views: int, images: int, disk: Path
    ) -> None:
        """Make room for tensors of these shapes and types, spilling into the folder `disk`."""
        sizes = [math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in kinds.values()]
        self.views = views
        self.arrays: dict[str, np.ndarray] = {}
        for name, (shape, dtype) in kinds.items():
            if views * images * sum(sizes) <= CACHE_BYTES:
                self.arrays[name] = np.empty((views, images, *shape), dtype)
            else:
                with tempfile.TemporaryFile(dir=disk) as file:
                    self.arrays[name] = np.memmap(file, dtype, "w+", shape=(views, images, *shape))

    def store(self, index: int, rows: list[int], known: Mapping[str, np.ndarray]) -> None:
        """Keep this cache's tensors from what `sweep` yielded."""
        for name, array in self.arrays.items() if index < self.views else ():
            half = array.dtype == np.float16
            array[index, rows] = known[name].clip(-_HALF_MAX, _HALF_MAX) if half else known[name]

    def source(self, names: Sequence[str]) -> Source:
        """Return some of the tensors as a source that gives each row in a random stored view."""
        return Source(
            {name: self.arrays[name].shape[2:] for name in names},
            lambda rows, draws: {
                name: self.arrays[name][draws % self.views, rows] for name in names
            },
        )
