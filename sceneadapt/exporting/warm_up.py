"""The requests that TF Serving runs before it takes any traffic."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import tensorflow as tf
from google.protobuf.wrappers_pb2 import BytesValue

from sceneadapt.core.signatures import SIGNATURES

WARM_UP = "assets.extra/tf_serving_warmup_requests"


def write_warm_up(saved_model: Path, requests: Mapping[str, np.ndarray], exits: np.ndarray) -> None:
    """Write, for each signature, a request of one image for each exit and a request of them all.

    Args:
        saved_model: Its folder.
        requests: The same images by the name of a signature's input.
        exits: Int `[images]`, the exit that answers each.
    """
    (saved_model / WARM_UP).parent.mkdir()
    _, firsts = np.unique(exits, return_index=True)
    with tf.io.TFRecordWriter(str(saved_model / WARM_UP)) as file:
        for name, images in requests.items():
            for batch in (*images[firsts, None], images):
                file.write(_prediction_log(name, batch))


def _prediction_log(name: str, batch: np.ndarray) -> bytes:
    """Return a `PredictionLog`. Its own package would tie users to one TensorFlow version."""
    model_spec = _field(3, SIGNATURES[name].encode())
    tensor = _field(1, name.encode()) + _field(2, tf.make_tensor_proto(batch).SerializeToString())
    request = _field(1, model_spec) + _field(2, tensor)
    return _field(6, _field(1, request))  # `predict_log.request`


def _field(number: int, content: bytes) -> bytes:
    # A wrapper is one field of this same wire type, so only its first byte, the tag, differs.
    return bytes([number << 3 | 2]) + BytesValue(value=content).SerializeToString()[1:]
