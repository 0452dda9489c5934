"""Starting Keras and TensorFlow without their log noise."""

import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


def import_keras() -> None:
    """Import Keras, and with it its backend. Settings that the user has made are left alone."""
    if "keras" in sys.modules:
        return
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # Off by default on older x86 CPUs.
    with quiet():
        importlib.import_module("keras")


@contextmanager
def quiet() -> Iterator[None]:
    """Drop what native code writes straight to standard error, where no log level applies."""
    stderr = os.dup(2)
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
