"""HTTP connections, and trying again."""

import functools
import math
import os
import random
import time
from collections.abc import Callable
from typing import Any, TypeVar

from sceneadapt.parallel import Waiters
from sceneadapt.redaction import redact_logs

Result = TypeVar("Result")

CONNECTIONS = 64
BUSY_STATUSES = (408, 429, 500, 502, 503, 504)
TRIES, FIRST_WAIT = 6, 0.25  # Each wait is about twice the last, so eight seconds in all.


class Busy(Exception):
    """A failure that may pass. Its text says what happened."""


def retried(attempt: Callable[[], Result], deadline: float = math.inf) -> Result:
    """Return the first result of something that is safe to repeat, or raise its last `Busy`.

    No wait runs past `deadline`, which is a `time.monotonic`.
    """
    for number in range(TRIES - 1):
        try:
            return attempt()
        except Busy:
            wait = FIRST_WAIT * 2**number * random.uniform(0.5, 1.5)
            if time.monotonic() + wait > deadline:
                raise
            time.sleep(wait)
    return attempt()


def waiters() -> Waiters:
    """Return this process's threads for requests."""
    return _waiters(os.getpid())


def connections(url: str) -> Any:
    """Return this process's `urllib3` pool for a URL, through any proxy that applies to it."""
    scheme, _, host, *_ = url.split("/", 3)
    return _pool(scheme.rstrip(":").casefold(), host.rpartition("@")[2], os.getpid())


@functools.cache
def _waiters(process: int) -> Waiters:
    return Waiters(CONNECTIONS)


@functools.lru_cache(64)
def _pool(scheme: str, host: str, process: int) -> Any:
    from urllib.request import getproxies, proxy_bypass  # Local work needs no HTTP modules.

    import urllib3

    redact_logs("urllib3.connectionpool", "urllib3.poolmanager", "urllib3.util.retry")
    if proxy := not proxy_bypass(host) and getproxies().get(scheme):
        return urllib3.ProxyManager(proxy, maxsize=CONNECTIONS)
    return urllib3.PoolManager(maxsize=CONNECTIONS)
