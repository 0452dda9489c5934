"""The one reader of the tables that users supply, however their spreadsheet saved them."""

import csv
import io
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from sceneadapt.errors import DataError
from sceneadapt.spec.inputs import PathLike
from sceneadapt.storage import remote
from sceneadapt.storage.outputs import unmarked

MAX_TABLE_BYTES = 256 * 2**20  # Of one that is held in memory.
MAX_STREAMED_BYTES, _LONGEST_LINE = 2**35, 2**22
_SEPARATORS = ",;\t|"
_FLAGS = dict.fromkeys(("yes", "y", "true", "1"), True) | dict.fromkeys(
    ("no", "n", "false", "0"), False
)
_HEADER_WITHIN = 30  # Lines that a title and notes may take above the header.


class NoHeaderError(DataError):
    """A table lacks the columns that were asked for."""


@dataclass(frozen=True)
class Header:
    """A table's header.

    Attributes:
        table: The file.
        headings: As they were written.
        columns: The place of each column that was asked for and found.
        others: The place of each other heading.
    """

    table: PathLike
    headings: list[str]
    columns: dict[str, int]
    others: dict[str, int]

    def heading(self, column: str) -> str:
        """Return the `heading_key` under which a column was found."""
        return heading_key(self.headings[self.columns[column]])


@dataclass(frozen=True, slots=True)
class Row:
    """One row. A cell is stripped, and is empty for a column that the table lacks."""

    header: Header
    line: int
    cells: list[str]

    def __getitem__(self, column: str) -> str:
        place = self.header.columns.get(column)
        return "" if place is None else self.cells[place]

    def other(self, heading: str) -> str:
        """Return the cell under one of `Header.others`."""
        return self.cells[self.header.others[heading]]

    def number(self, column: str, most: float | None = None) -> float:
        """Return a cell as a number, with a point or a comma for its decimals.

        `1,250` and `1.250` are thousands, unless the column holds fractions of up to `most`.
        """
        text = re.sub(r"[\s']", "", self[column])
        if most is not None and re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", text):
            if int(re.sub("[.,]", "", text)) <= most:
                raise self.error(f"{column} is {text}. Is that thousands? Write 1250 or 1.25.")
        elif grouped := re.fullmatch(
            r"([1-9]\d{0,2}([.,])\d{3}(?:\2\d{3})*)((?!\2)[.,]\d+)?", text
        ):
            text = grouped[1].replace(grouped[2], "") + (grouped[3] or "")
        if not re.fullmatch(r"[+-]?\d+([.,]\d*)?([eE][+-]?\d\d?)?", text):
            raise self.error(f"{column} is {self[column]!r}, but must be a number.")
        return float(text.replace(",", "."))

    def flag(self, column: str) -> bool:
        """Return a cell that says yes or no."""
        if (text := self[column].casefold()) not in _FLAGS:
            raise self.error(f"{column} is {self[column]!r}, but must be yes or no.")
        return _FLAGS[text]

    def error(self, problem: str) -> DataError:
        """Return an error that names this row."""
        return DataError(f"{self.header.table}, line {self.line}: {problem}")


def read_table(
    path: PathLike,
    required: Sequence[str],
    optional: Sequence[str] = (),
    aliases: Mapping[str, Sequence[str]] | None = None,
    may_be_empty: Sequence[str] = (),
) -> list[Row]:
    """Return the rows of a CSV file, each with every `required` cell but for `may_be_empty`.

    The header is the first line that names all of those columns, in any letter case and with any
    usual separator. Empty rows are passed over. `aliases` gives a column's other accepted headings
    as keys, the likeliest first.
    """
    with open_table(path, MAX_TABLE_BYTES) as file:
        return list(
            stream_rows(path, read_lines(path, file), required, optional, aliases, may_be_empty)
        )


def stream_rows(
    path: PathLike,
    lines: Iterator[str],
    required: Sequence[str],
    optional: Sequence[str] = (),
    aliases: Mapping[str, Sequence[str]] | None = None,
    may_be_empty: Sequence[str] = (),
) -> Iterator[Row]:
    """Yield the rows that `read_table` returns, from a table's lines."""
    names = {
        name: (heading_key(name), *(aliases or {}).get(name, ())) for name in (*required, *optional)
    }
    header_line, separator, header = _find_header(path, lines, required, names)
    width, found = len(header.headings), False
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            cells = [unmarked(cell.strip()) for cell in cells] + [""] * (width - len(cells))
            row = Row(header, header_line + reader.line_num, cells)
            if not any(cells) or all(heading_key(row[name]) in names[name] for name in required):
                continue  # An empty row, or the header again where tables were joined.
            if any(cells[width:]):
                raise row.error(
                    f"it has {len(cells)} cells but the header has {width}. "
                    f"Put quotes round a value that holds {separator!r}."
                )
            if empty := [name for name in required if not (row[name] or name in may_be_empty)]:
                raise row.error(f"it has no {empty[0]}. Fill it in, or remove the row.")
            found = True
            yield row
    except csv.Error as error:
        line = header_line + reader.line_num
        raise DataError(f"{path}, line {line}: {error}. Check the quotes up to there.") from error
    if not found:
        raise DataError(f"{path} has a header on line {header_line} but no rows below it.")


@contextmanager
def open_table(path: PathLike, most: int) -> Iterator[BinaryIO]:
    """Open a table of at most this many bytes. A remote one is copied here first."""
    if remote.is_remote(path):
        with tempfile.TemporaryFile() as copy:
            remote.download(str(path), copy, most)
            copy.seek(0)
            yield copy
        return
    if not Path(path).is_file():
        raise DataError(f"{path} is not a file. Check the path.")
    if Path(path).stat().st_size > most:
        raise DataError(f"{path} is over the limit of {most >> 20:,} MB for a table.")
    with open(path, "rb") as file:
        yield file


def read_lines(path: PathLike, file: BinaryIO) -> Iterator[str]:
    """Yield the lines of an open table, and close it."""
    try:
        with io.TextIOWrapper(file, "utf-8-sig", newline="") as text:
            while line := text.readline(_LONGEST_LINE):
                yield line.replace("\0", "")  # Fixed-width padding.
    except UnicodeDecodeError as error:
        raise DataError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error


def path_from(table: PathLike, cell: str) -> str:
    """Return the file that a table's cell names. A relative path counts from the table's folder."""
    if remote.is_remote(cell):
        return cell
    name = cell.replace("\\", "/")
    if remote.is_remote(table) and not os.path.isabs(name):
        return remote.below(str(table), f"../{name}")
    return os.path.join(os.path.dirname(table), name)


def heading_key(heading: str) -> str:
    """Return what the spellings of a heading share: `File name` and `file_name` are `filename`."""
    return re.sub(r"[\W_]+", "", heading).casefold()


def _find_header(
    path: PathLike,
    lines: Iterator[str],
    required: Sequence[str],
    names: Mapping[str, Sequence[str]],
) -> tuple[int, str, Header]:
    """Read up to the header. Return its line number, its separator and its columns."""
    for number in range(1, _HEADER_WITHIN + 1):
        line = next(lines, "")[: csv.field_size_limit()]
        # A line in which no separator occurs is one heading.
        for separator in sorted(_SEPARATORS, key=lambda one: one not in line):
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            keys = list(map(heading_key, cells))
            found = {
                name: key for name, own in names.items() for key in reversed(own) if key in keys
            }
            if set(required) <= set(found) and (len(cells) > 1 or len(names) == 1):
                if twice := [name for name, key in found.items() if keys.count(key) > 1]:
                    raise DataError(
                        f"{path}, line {number}: two columns give the {twice[0]}. Remove one."
                    )
                columns = {name: keys.index(key) for name, key in found.items()}
                others = {
                    c.strip(): i
                    for i, c in enumerate(cells)
                    if keys[i] and i not in columns.values()
                }
                return number, separator, Header(path, cells, columns, others)
    raise NoHeaderError(
        f"{path} has no header with the columns {', '.join(required)} in its first "
        f"{_HEADER_WITHIN} lines. Start it with the line: {','.join(required)}"
    )
