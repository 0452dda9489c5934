"""TensorBoard logs. `tf.summary.scalar` needs TensorBoard itself, which users may lack."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import tensorflow as tf

from sceneadapt.frameworks import as_os_error

Log = Callable[[int, Mapping[str, float]], None]


@contextmanager
def scalar_log(folder: Path) -> Iterator[Log]:
    """Yield a function that adds a step's named values to a new log in `folder`."""
    with as_os_error():
        writer = tf.summary.create_file_writer(str(folder))

    def log(step: int, scalars: Mapping[str, float]) -> None:
        values = [{"tag": tag, "simple_value": one} for tag, one in scalars.items()]
        with as_os_error(), writer.as_default():
            tf.summary.experimental.write_raw_pb(
                tf.compat.v1.Summary(value=values).SerializeToString(), step
            )
            writer.flush()

    try:
        yield log
    finally:
        with suppress(tf.errors.OpError):  # All has been flushed, or has raised already.
            writer.close()
