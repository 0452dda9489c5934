"""Tables that list images to predict: CSV, Parquet, or plain text with a path a line."""

import itertools
from collections.abc import Iterator
from typing import BinaryIO

from sceneadapt.data.decoding import SUFFIXES
from sceneadapt.data.folders import suffix_of
from sceneadapt.data.manifests import PATH_HEADINGS
from sceneadapt.data.tables import (
    MAX_STREAMED_BYTES,
    NoHeaderError,
    heading_key,
    open_table,
    path_from,
    read_lines,
    stream_rows,
)
from sceneadapt.errors import DataError, require_extra
from sceneadapt.storage.remote import is_remote

TABLES = (".csv", ".tsv", ".txt", ".parquet")


def listed_paths(table: str) -> Iterator[str]:
    """Yield a table's paths as it is read, so that one of any length takes no memory."""
    read = _from_parquet if suffix_of(table) == ".parquet" else _from_text
    with open_table(table, MAX_STREAMED_BYTES) as file:
        yield from (path_from(table, cell) for cell in read(table, file) if cell)


def _from_text(table: str, file: BinaryIO) -> Iterator[str]:
    lines = read_lines(table, file)
    start = list(itertools.islice(lines, 100))
    lines = itertools.chain(start, lines)
    first = next((cell for line in start if (cell := line.strip().strip('"'))), "")
    if suffix_of(first) in SUFFIXES or is_remote(first):  # It has no header.
        return (line.strip().strip('"') for line in lines)
    rows = stream_rows(table, lines, ("path",), (), {"path": PATH_HEADINGS})
    return (row["path"] for row in rows)


def _from_parquet(table: str, file: BinaryIO) -> Iterator[str]:
    parquet = require_extra("pyarrow.parquet", "parquet")
    try:
        stored = parquet.ParquetFile(file, pre_buffer=False)
    except ValueError as error:
        raise DataError(f"{table} cannot be read as Parquet: {error}") from error
    names = {heading_key(name): name for name in stored.schema_arrow.names}
    if not (name := next(filter(None, map(names.get, ("path", *PATH_HEADINGS))), None)):
        raise NoHeaderError(f"{table} has no column called path.")
    for batch in stored.iter_batches(columns=[name]):
        yield from (str(cell or "").strip() for cell in batch[0].to_pylist())
