"""Text for a terminal."""

from collections.abc import Iterable, Sequence


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return aligned columns: text to the left and numbers to the right."""
    from tabulate import tabulate

    cells = [[printable(one) if isinstance(one, str) else one for one in row] for row in rows]
    # Or a class called `007` would be shown as a number.
    text = sorted({i for row in cells for i, one in enumerate(row) if isinstance(one, str)})
    return tabulate(cells, header, "plain", ".3f", ",", missingval="-", disable_numparse=text)


def printable(text: str) -> str:
    """Return text with its control characters spelled out, so that a terminal only shows them."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
