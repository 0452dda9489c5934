"""TensorBoard logs. `tf.summary.scalar` needs TensorBoard itself, which TensorFlow does not bring."""

from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

import tensorflow as tf


def log_scalars(folder: Path, step: int, scalars: Mapping[str, float]) -> None:
    """Add values at one step to the logs in `folder`."""
    summary = tf.compat.v1.Summary(
        value=[{"tag": tag, "simple_value": one} for tag, one in scalars.items()]
    )
    with closing(tf.summary.create_file_writer(str(folder))) as writer, writer.as_default():
        tf.summary.experimental.write_raw_pb(summary.SerializeToString(), step)
