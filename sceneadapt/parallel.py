"""Spreading work over the cores, in order and in bounded memory."""

import functools
import itertools
import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import TypeVar

import cv2
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


def core_count() -> int:
    """Return how many cores this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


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


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yield `work(item)` for each item, in order, with a thread a core.

    Unlike `Executor.map`, this takes items only a little ahead of the consumer.
    """
    cores = core_count()
    pending: deque[Future[Result]] = deque()
    with _ONE_LIBRARY_THREAD, ThreadPoolExecutor(cores) as pool:
        try:
            for item in items:
                pending.append(pool.submit(work, item))
                while pending and (pending[0].done() or len(pending) > 2 * cores):
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()
