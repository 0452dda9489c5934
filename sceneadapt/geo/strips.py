"""Reading a raster a row of windows at a time, decoding each of its blocks about once."""

import math
import pickle
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from sceneadapt.data.decoded import Decoded
from sceneadapt.data.rasters import CACHE_BYTES
from sceneadapt.data.windows import Imagery

WINDOW_BYTES = 8 * 2**20


def read_row(
    source: Imagery, rows: slice, spans: Sequence[slice], step: int = 1
) -> Iterator[Decoded]:
    """Yield the window of these rows for each span of columns, at every `step`th pixel.

    A striped file is stored in full-width strips. If a row of windows needs more of them than
    GDAL's cache holds, each window would decode them all again. They are then decoded once, and
    sorted into windows through a temporary file.
    """
    raster = source.reader.raster
    line_bytes = raster.width * raster.count * source.reader.dtype.itemsize
    striped = raster.block_shapes[0][1] == raster.width
    if (
        not striped
        or step > 1
        or len(spans) < 3
        or line_bytes * (rows.stop - rows.start) < CACHE_BYTES / 2
    ):
        yield from (source.read(rows, span, step) for span in spans)
        return
    lines = math.ceil(WINDOW_BYTES / line_bytes)
    with tempfile.TemporaryFile() as file:
        starts: list[list[int]] = [[] for _ in spans]
        for top in range(rows.start, rows.stop, lines):
            strip = source.read(slice(top, min(top + lines, rows.stop)), slice(0, raster.width))
            for own, span in zip(starts, spans, strict=True):
                own.append(file.tell())
                part = strip.crop(slice(None), span)
                pickle.dump((part.values, part.masked), file, pickle.HIGHEST_PROTOCOL)
        for own in starts:
            parts = []
            for start in own:
                file.seek(start)
                parts.append(pickle.load(file))
            values, masks = zip(*parts, strict=True)
            masked = None if strip.masked is None else np.vstack(masks)
            yield replace(strip, values=np.vstack(values), masked=masked)
