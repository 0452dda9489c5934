"""Running the parts of a job on a Dask cluster."""

import functools
import logging
import pickle
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import sceneadapt
from sceneadapt import progress
from sceneadapt.errors import ClusterError, require_extra
from sceneadapt.inference.classifier import Classifier
from sceneadapt.parallel import core_count, in_order, on_one_core
from sceneadapt.storage.model_folder import CARD, open_folder

if TYPE_CHECKING:
    import distributed
else:
    distributed = require_extra("distributed", "cluster")

Item = TypeVar("Item")
Result = TypeVar("Result")
Work = Callable[[Classifier, Item], Result]

LOCAL = "local"
_PARTS_A_THREAD = 3  # In flight: enough that one slow part leaves no worker idle.
_SECONDS_TO_CONNECT, _SECONDS_A_COUNT = 20, 5


def on_cluster(
    address: str, classifier: Classifier, work: Work[Item, Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Yield `work(classifier, item)` for each item, in order, each made by one thread of a worker.

    The scheduler gives a lost worker's items to others, and the job to any worker that joins.
    """
    with _connected(address) as client:
        client.register_plugin(job := _Job(classifier, work))

        @functools.lru_cache(1)
        def threads(_: float) -> int:
            return sum(client.nthreads().values())

        def ahead() -> int:
            return _PARTS_A_THREAD * max(1, threads(time.monotonic() // _SECONDS_A_COUNT))

        def submit(item: Item) -> distributed.Future:
            # As bytes, or Dask would search the item for futures.
            return client.submit(_run, job.name, pickle.dumps(item), pure=False)

        try:
            if not client.nthreads():
                progress.remark(f"Waiting for a worker to join {address}")
            yield from in_order(submit, items, ahead)
        except (distributed.KilledWorker, CancelledError) as error:
            raise ClusterError(
                f"The cluster at {address} stopped, or one part killed several workers in turn "
                f"({type(error).__name__}). With --out, the same command carries on."
            ) from error
        finally:
            if client.status == "running":
                with suppress(OSError):
                    client.unregister_worker_plugin(job.name)


@contextmanager
def _connected(address: str) -> Iterator[distributed.Client]:
    with ExitStack() as stack:
        target: Any = address
        if address.casefold() == LOCAL:
            target = distributed.LocalCluster(
                n_workers=core_count(),
                threads_per_worker=1,
                host="127.0.0.1",
                memory_limit=None,
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                silence_logs=logging.CRITICAL,
            )
            stack.enter_context(target)
        try:
            client = distributed.Client(target, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
        except (OSError, ValueError) as error:
            raise ClusterError(
                f"No Dask scheduler answers at {address}. Give one such as tcp://host:8786, or "
                f"{LOCAL} to start one."
            ) from error
        stack.callback(client.close)
        yield client


class _Job(distributed.WorkerPlugin):
    """What all parts share. It holds the model's files, so workers need no path to them."""

    def __init__(self, classifier: Classifier, work: Work[Any, Any]) -> None:
        folder = classifier.folder
        self.name, self._version = f"sceneadapt-{uuid.uuid4().hex}", sceneadapt.__version__
        self._files = {name: folder.file(name).read_bytes() for name in folder.card.files}
        self._files[CARD] = (folder.path / CARD).read_bytes()
        # Opened only by a part, whose errors reach the user.
        self._rest = pickle.dumps((classifier.policy, classifier.device, work))

    def setup(self, worker: distributed.Worker) -> None:
        self._lock, self._work = threading.Lock(), None

    def run(self, item: object) -> object:
        """Do one part, having loaded the model if this is the worker's first."""
        with self._lock:
            self._work = self._work or self._load()
        with on_one_core():
            return self._work(item)

    def _load(self) -> Any:
        if self._version != sceneadapt.__version__:
            raise ClusterError(
                f"A worker has sceneadapt {sceneadapt.__version__}. Install {self._version} there."
            )
        policy, device, work = pickle.loads(self._rest)
        with tempfile.TemporaryDirectory() as scratch:
            for name, data in self._files.items():
                Path(scratch, name).write_bytes(data)
            (classifier := Classifier(open_folder(scratch), policy, device)).compile()
        return functools.partial(work, classifier)


def _run(job: str, item: bytes) -> object:
    return distributed.get_worker().plugins[job].run(pickle.loads(item))  # type: ignore[attr-defined]
