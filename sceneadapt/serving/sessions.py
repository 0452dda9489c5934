"""Running a SavedModel through the session loader, as TF Serving does.

Loading it back as Python objects would prove nothing: that succeeds where TF Serving fails.
"""

from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from sceneadapt.errors import ExportError
from sceneadapt.frameworks import quiet
from sceneadapt.inference.signatures import SIGNATURES

# The loader is deprecated in Python only: TF Serving has no other.
tf.get_logger().addFilter(lambda record: "saved_model.loader_impl" not in record.getMessage())


class Session:
    """A SavedModel in a graph and a session of its own, which share no variable with Keras."""

    def __init__(self, path: Path) -> None:
        graph = tf.Graph()
        # A GPU's float32 products keep too few digits to check an export by.
        on_cpu = tf.compat.v1.ConfigProto(device_count={"GPU": 0})
        self._session = tf.compat.v1.Session(graph=graph, config=on_cpu)
        with graph.as_default():
            loader = tf.compat.v1.saved_model.load
            self.signatures = loader(self._session, ["serve"], str(path)).signature_def

    def run(self, signature: str, values: Any) -> dict[str, np.ndarray]:
        """Return the outputs of a signature that has one input, with strings as text."""
        (given,) = self.signatures[signature].inputs.values()
        fetches = {key: one.name for key, one in self.signatures[signature].outputs.items()}
        return {
            key: np.array([text.decode() for text in one], object) if one.dtype == object else one
            for key, one in self._session.run(fetches, {given.name: values}).items()
        }

    def close(self) -> None:
        """Free its variables."""
        self._session.close()


def serve(path: Path, requests: Mapping[str, Any]) -> dict[str, dict[str, np.ndarray]]:
    """Return the outputs for some requests. Both are by the name of a signature's input."""
    try:
        with quiet(), closing(Session(path)) as session:
            return {name: session.run(SIGNATURES[name], one) for name, one in requests.items()}
    except tf.errors.OpError as error:
        raise ExportError(
            f"The SavedModel does not run, so it was not published:\n{error.message[-1500:]}"
        ) from error
