"""Progress bars and remarks, on standard error."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from sceneadapt.redaction import redacted

Part = TypeVar("Part", bound=Sized)

_shown: ContextVar[bool] = ContextVar("shown", default=True)


@contextmanager
def showing(shown: bool) -> Iterator[None]:
    """Turn bars and remarks off inside the block unless `shown`."""
    token = _shown.set(shown and _shown.get())
    try:
        yield
    finally:
        _shown.reset(token)


def remark(text: str) -> None:
    """Tell the user one line."""
    if _shown.get():
        print(redacted(text), file=sys.stderr, flush=True)


@contextmanager
def bar(description: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Show a bar with the time left, and yield the function that advances it."""
    if not _shown.get():
        yield lambda _: None
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description:<28}", markup=False),
        progress.BarColumn(24),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        console=Console(stderr=True),
        refresh_per_second=2,
        redirect_stdout=False,
    ) as display:
        task = display.add_task(description, total=total)
        yield lambda steps: display.advance(task, steps)


def counted(description: str, total: int | None, parts: Iterable[Part]) -> Iterator[Part]:
    """Yield `parts`, advancing a bar by the length of each."""
    with bar(description, total) as advance:
        for part in parts:
            advance(len(part))
            yield part
