"""TensorBoard logs. `tf.summary.scalar` needs TensorBoard itself, which users may lack."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

import tensorflow as tf

Log = Callable[[int, Mapping[str, float]], None]


@contextmanager
def scalar_log(folder: Path) -> Iterator[Log]:
    """Yield a function that adds a step's named values to a new log in `folder`."""
    with closing(tf.summary.create_file_writer(str(folder))) as writer:

        def log(step: int, scalars: Mapping[str, float]) -> None:
            values = [{"tag": tag, "simple_value": one} for tag, one in scalars.items()]
            with writer.as_default():
                tf.summary.experimental.write_raw_pb(
                    tf.compat.v1.Summary(value=values).SerializeToString(), step
                )
            writer.flush()

        yield log
