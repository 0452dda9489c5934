"""The fast CPU runtime: ONNX graphs on OpenVINO, in float32."""

import ctypes
import functools
import os
import queue
import shutil
import tempfile
import threading
import weakref
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from types import ModuleType
from typing import Any, cast

import numpy as np

from sceneadapt.data.reader import glance
from sceneadapt.parallel import core_count
from sceneadapt.spec.model import PIXELS, Exit
from sceneadapt.storage.model_folder import CARD, WEIGHTS, ModelFolder, damaged_model, graph_file

Arrays = dict[str, np.ndarray]
Request = tuple[Any, Arrays, Arrays]  # With views of its input and output buffers.

# Running a graph is safe from any thread, but preparing one is not: OpenVINO has crashed when two
# threads compiled at once, and deadlocked when two asked for a process's first view of a tensor.
_PREPARING = threading.Lock()
_GRAPHS: "weakref.WeakSet[Graph]" = weakref.WeakSet()


def _before_fork() -> None:
    """Make OpenVINO forget its idle thread pools, or a child would wait on them for ever.

    It does that whenever a CPU plugin is freed.
    """
    if _core.cache_info().currsize:
        openvino().Core().get_property("CPU", "FULL_DEVICE_NAME")


def _after_fork() -> None:
    """Abandon the parent's runtime. Its threads are gone, so using or freeing it would hang."""
    global _PREPARING
    _PREPARING = threading.Lock()
    for inherited in (*_GRAPHS, *([_core()] if _core.cache_info().currsize else ())):
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))
    _core.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)


@functools.cache
def openvino() -> ModuleType:
    """Import OpenVINO with its telemetry off. It would otherwise report on import."""
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    import openvino

    return openvino


@functools.cache
def _core() -> Any:
    return openvino().Core()


def _compile(source: Path | bytes, batch: int) -> Any:
    model = _core().read_model(source)
    # OpenVINO maps a file's weights, and a loaded model must outlive changes to that file. Copying
    # them takes milliseconds; with mapping turned off, reading takes half a second a graph.
    for node in model.get_ops() if isinstance(source, Path) else ():
        if node.get_type_name() == "Constant":
            openvino().utils.replace_node(node, openvino().op.Constant(node.data.copy()))
    model.reshape({port: [batch, *list(port.partial_shape)[1:]] for port in model.inputs})
    settings = {
        # Left to itself, OpenVINO drops to bfloat16 on CPUs that have it.
        "INFERENCE_PRECISION_HINT": "f32",
        "NUM_STREAMS": core_count(),
        "INFERENCE_NUM_THREADS": core_count(),
        "ENABLE_CPU_PINNING": False,
    }
    return _core().compile_model(model, "CPU", settings)


def batch_for(scale: int) -> int:
    """Return how many images to run at once at this scale: as many as stay in a core's cache."""
    return min(8, max(1, round(128**2 / scale**2)))


class StoredGraph:
    """One of a model folder's graphs, which is compiled when it is first needed.

    That takes longer than all else for a few images, and most need only the first graph.
    """

    def __init__(self, folder: ModelFolder, exit: Exit) -> None:
        self._folder, self._exit = folder, exit
        self._lock, self._graph = threading.Lock(), cast("Graph | None", None)

    def __call__(self, arrays: Mapping[str, np.ndarray]) -> Arrays:
        """Return what `Graph` does."""
        return self.compiled()(arrays)

    def compiled(self) -> "Graph":
        """Return the graph, having checked its files."""
        with self._lock:
            self._graph = self._graph or _load(self._folder, self._exit)
            return self._graph


def _load(folder: ModelFolder, exit: Exit) -> "Graph":
    files = [folder.file(name) for name in (graph_file(exit.name), WEIGHTS)]
    with ExitStack() as cleaning:
        # OpenVINO refuses weights behind a link, which is how a hub's cache and DVC keep them.
        if any(file.is_symlink() or file.stat().st_nlink > 1 for file in files):
            copies = cleaning.enter_context(tempfile.TemporaryDirectory())
            files = [Path(shutil.copy(file, copies)) for file in files]
        graph = Graph(files[0], batch_for(exit.scale))
    wanted = {exit.name: (len(exit.classes),), PIXELS: folder.card.spec.input.shape}
    if any(graph.shapes.get(name, shape) != shape for name, shape in wanted.items()):
        raise damaged_model(folder.path, f"{CARD} does not describe {graph_file(exit.name)}")
    return graph


class Graph:
    """A compiled graph that any number of threads can call, each on one core.

    The batch size is fixed, and a short batch is padded. That is faster than a free size, and an
    image's answer cannot depend on how many others came with it.
    """

    def __init__(self, source: Path | bytes, batch: int) -> None:
        with _PREPARING:
            self._compiled = _compile(source, batch)
        self._batch = batch
        ports = *self._compiled.inputs, *self._compiled.outputs
        self.shapes = {_name(port): tuple(port.shape)[1:] for port in ports}
        _GRAPHS.add(self)
        self._idle: queue.SimpleQueue[Request] = queue.SimpleQueue()

    def __call__(self, arrays: Mapping[str, np.ndarray]) -> Arrays:
        """Return the outputs by name, given at least the inputs by name.

        An input of smaller pixels is made here from the full ones: OpenCV does that several times
        faster than the graph would.
        """
        request, inputs, outputs = taken = self._request()
        count = len(next(iter(arrays.values())))
        results = {
            name: np.empty((count, *out.shape[1:]), out.dtype) for name, out in outputs.items()
        }
        for start in range(0, count, self._batch):
            size = min(self._batch, count - start)
            for name, buffer in inputs.items():
                if name in arrays:
                    buffer[:size] = arrays[name][start : start + size]
                else:
                    buffer[:size] = glance(arrays[PIXELS][start : start + size], buffer.shape[1])
            request.infer(share_outputs=True)
            for name, buffer in outputs.items():
                results[name][start : start + size] = buffer[:size]
        self._idle.put(taken)
        return results

    def _request(self) -> Request:
        """Return a request that no thread is using. Making one costs more than an image does."""
        with suppress(queue.Empty):
            return self._idle.get_nowait()
        with _PREPARING:
            request = self._compiled.create_infer_request()
            inputs, outputs = (
                {_name(port): request.get_tensor(port).data for port in ports}
                for ports in (self._compiled.inputs, self._compiled.outputs)
            )
        for buffer in inputs.values():
            buffer.fill(0)
        return request, inputs, outputs


def _name(port: Any) -> str:
    # A port also answers to the names of nodes that were folded into it, which all hold a colon.
    return next(name for name in port.names if ":" not in name)
