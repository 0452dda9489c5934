"""The one reader of the tables that users supply, however their spreadsheet saved them."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from sceneadapt.core.outputs import unmarked
from sceneadapt.errors import DataError

MAX_TABLE_BYTES = 256 * 2**20
_SEPARATORS = ",;\t|"
_FLAGS = dict.fromkeys(("yes", "y", "true", "1"), True) | dict.fromkeys(
    ("no", "n", "false", "0"), False
)
_HEADER_WITHIN = 30  # Lines that a title and notes may take above the header.


@dataclass(frozen=True, slots=True)
class Row:
    """One row: its cells by column, stripped, and empty for a column that the table lacks."""

    table: Path
    line: int
    cells: dict[str, str]

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    def number(self, column: str) -> float:
        """Return a cell as a number, with a point or a comma for its decimals.

        No column that is read here needs three decimals, so `1,250` and `1.250` are thousands.
        """
        text = re.sub(r"[\s']", "", self[column])
        if grouped := re.fullmatch(r"([1-9]\d{0,2}([.,])\d{3}(?:\2\d{3})*)((?!\2)[.,]\d+)?", text):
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
        return DataError(f"{self.table}, line {self.line}: {problem}")


def read_table(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    aliases: Mapping[str, str] | None = None,
) -> list[Row]:
    """Return the rows of a CSV file, each with a value in every `required` column.

    The header is the first line that names all of those columns, in any letter case and with any
    usual separator. Other columns and empty rows are passed over. `aliases` maps other accepted
    headings to column names.
    """
    text = _read_text(path)
    names = {_key(name): name for name in (*required, *optional)}
    names |= {_key(alias): name for alias, name in (aliases or {}).items()}
    lines = io.StringIO(text, newline="")
    header_line, separator, header = _find_header(path, lines, required, names)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    rows = []
    try:
        for cells in reader:
            cells = [unmarked(cell.strip()) for cell in cells]
            named = {name: cell for name, cell in zip(header, cells, strict=False) if name}
            if not any(cells) or all(names.get(_key(named.get(n, ""))) == n for n in required):
                continue  # An empty row, or the header again where tables were joined.
            row = Row(path, header_line + reader.line_num, named)
            if any(cells[len(header) :]):
                raise row.error(
                    f"it has {len(cells)} cells but the header has {len(header)}. "
                    f"Put quotes round a value that holds {separator!r}."
                )
            if empty := [name for name in required if not row[name]]:
                raise row.error(f"it has no {empty[0]}. Fill it in, or remove the row.")
            rows.append(row)
    except csv.Error as error:
        line = header_line + reader.line_num
        raise DataError(f"{path}, line {line}: {error}. Check the quotes up to there.") from error
    if not rows:
        raise DataError(f"{path} has a header on line {header_line} but no rows below it.")
    return rows


def _read_text(path: Path) -> str:
    if not path.is_file():
        raise DataError(f"{path} is not a file. Check the path.")
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise DataError(f"{path} is over the limit of {MAX_TABLE_BYTES >> 20} MB for a table.")
    try:
        return path.read_bytes().decode("utf-8-sig").replace("\0", "")  # Fixed-width padding.
    except UnicodeDecodeError as error:
        raise DataError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error


def _key(heading: str) -> str:
    return re.sub(r"[\W_]+", "", heading).casefold()


def _find_header(
    path: Path, lines: io.StringIO, required: Sequence[str], names: Mapping[str, str]
) -> tuple[int, str, list[str | None]]:
    """Read up to the header. Return its line number, its separator and each cell's column."""
    for number in range(1, _HEADER_WITHIN + 1):
        line = lines.readline()[: csv.field_size_limit()]
        for separator in _SEPARATORS:
            keys = [_key(cell) for cell in next(csv.reader([line], delimiter=separator), [])]
            # A column's own name wins over another column that only goes by an alias of it.
            own = {names[key] for key in keys if key in names and key == _key(names[key])}
            header = [
                name if name and (key == _key(name) or name not in own) else None
                for key, name in zip(keys, map(names.get, keys), strict=True)
            ]
            if set(required) <= set(header):
                if twice := [name for name in header if name and header.count(name) > 1]:
                    raise DataError(
                        f"{path}, line {number}: two columns give the {twice[0]}. Remove one."
                    )
                return number, separator, header
    raise DataError(
        f"{path} has no header with the columns {', '.join(required)} in its first "
        f"{_HEADER_WITHIN} lines. Start it with the line: {','.join(required)}"
    )
