"""Spreading work over the cores, in order and in bounded memory."""

import functools
import itertools
import math
import queue
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import cv2
from threadpoolctl import ThreadpoolController

from sceneadapt.frameworks import allowed_cores

Item = TypeVar("Item")
Result = TypeVar("Result")

_cores: ContextVar[int | None] = ContextVar("cores", default=None)


def core_count() -> int:
    """Return how many cores this thread's work may use."""
    return _cores.get() or allowed_cores()


@contextmanager
def on_one_core() -> Iterator[None]:
    """Keep this thread's work to one core inside the block, since others have the rest."""
    token = _cores.set(1)
    try:
        yield
    finally:
        _cores.reset(token)


def chunked(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    """Yield `items` in lists of `size`; the last may be shorter."""
    items = iter(items)
    while chunk := list(itertools.islice(items, size)):
        yield chunk


def shares(count: int, most: int) -> Iterator[range]:
    """Yield at least one range of rows, each of up to `most`, smaller towards the end so that the
    cores finish together."""
    cores, start = core_count(), 0
    least = min(most // 6, math.ceil(count / cores)) or 1
    while True:
        stop = min(count, start + min(most, max(least, (count - start) // (2 * cores))))
        yield range(start, stop)
        if (start := stop) == count:
            return


class _OneLibraryThread:
    """Turns off OpenCV's and BLAS's own threads while our pools run. Idle ones spin on a core."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pools, self._undo = 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._pools:
                self._undo.callback(cv2.setNumThreads, cv2.getNumThreads())
                cv2.setNumThreads(1)
                self._undo.enter_context(_blas().limit(limits=1))
            self._pools += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._pools -= 1
            if not self._pools:
                self._undo.close()


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


_ONE_LIBRARY_THREAD = _OneLibraryThread()


def in_order(
    submit: Callable[[Item], Any], items: Iterable[Item], ahead: Callable[[], int]
) -> Iterator[Any]:
    """Yield the result of the future that `submit` gives for each item, in order.

    Unlike `Executor.map`, this takes items only so far `ahead` of the consumer.
    """
    pending: deque[Any] = deque()
    try:
        for item in items:
            pending.append(submit(item))
            while pending and (pending[0].done() or len(pending) > ahead()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def in_parallel(
    work: Callable[[Item], Result], items: Iterable[Item], stop: Callable[[], object] = lambda: None
) -> Iterator[Result]:
    """Yield `work(item)` for each item, in order, with a thread a core.

    At the end, however it comes, `stop` is called and then any work that has begun is waited for.
    """
    cores = core_count()
    with _ONE_LIBRARY_THREAD, ThreadPoolExecutor(cores) as pool:
        try:
            yield from in_order(lambda item: pool.submit(work, item), items, lambda: 2 * cores)
        finally:
            stop()


def _fulfil(future: "Future[Any]", work: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(work(*arguments))
        except Exception as error:
            future.set_exception(error)


class Waiters:
    """Threads for work that waits on a network. Unlike an executor's, they never delay an exit."""

    def __init__(self, most: int) -> None:
        self._spare, self._idle = threading.Semaphore(most), threading.Semaphore(0)
        self._work: queue.SimpleQueue[tuple[Any, ...]] = queue.SimpleQueue()

    def submit(self, work: Callable[..., Result], *arguments: Any) -> "Future[Result]":
        """Start some work as soon as a thread is free."""
        future: Future[Result] = Future()
        self._work.put((future, work, arguments))
        if not self._idle.acquire(blocking=False) and self._spare.acquire(blocking=False):
            threading.Thread(target=self._serve, daemon=True).start()
        return future

    def _serve(self) -> None:
        while True:
            _fulfil(*self._work.get())
            self._idle.release()
