"""The requests that TF Serving runs before it takes any traffic."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from sceneadapt.inference.signatures import SIGNATURES

WARM_UP = "assets.extra/tf_serving_warmup_requests"


def write_warm_up(saved_model: Path, requests: Mapping[str, np.ndarray], exits: np.ndarray) -> None:
    """Write, for each signature, a request of one image for each exit.

    Warm-up goes through the batcher, so a larger one could keep a tuned server from loading.

    Args:
        saved_model: Its folder.
        requests: The same images by the name of a signature's input.
        exits: Int `[images]`, the exit that answers each.
    """
    (saved_model / WARM_UP).parent.mkdir()
    _, firsts = np.unique(exits, return_index=True)
    with tf.io.TFRecordWriter(str(saved_model / WARM_UP)) as file:
        for name, images in requests.items():
            for batch in images[firsts, None]:
                log = PredictionLog()
                log.predict_log.request.model_spec.signature_name = SIGNATURES[name]
                log.predict_log.request.inputs[name].CopyFrom(tf.make_tensor_proto(batch))
                file.write(log.SerializeToString())
