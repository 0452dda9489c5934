"""Starting Keras and TensorFlow: without their log noise, and on their faster CPU kernels."""

import errno
import functools
import importlib
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_ONEDNN = "TF_ENABLE_ONEDNN_OPTS"


def ask_for_onednn() -> None:
    """Turn on TensorFlow's oneDNN kernels, which are off by default on x86 without AVX-512.

    TensorFlow reads the variable once, as it is imported. Setting it later would change only child
    processes, which would then round differently from this one.
    """
    if "tensorflow" not in sys.modules and platform.machine().casefold() in ("x86_64", "amd64"):
        os.environ.setdefault(_ONEDNN, "1")


@functools.cache
def allowed_cores() -> int:
    """Return how many cores this process may use, by its affinity and its container's quota."""
    from loky import cpu_count

    return cpu_count()


def hide_gpus() -> None:
    """Keep TensorFlow off every GPU, for the rest of this process."""
    os.environ["CUDA_VISIBLE_DEVICES"] = "-1"


def uses_onednn() -> bool:
    """Return whether this process's TensorFlow runs on the oneDNN kernels."""
    from tensorflow.python.util import _pywrap_util_port  # There is no public way to ask.

    return bool(_pywrap_util_port.IsMklEnabled())


def missed_onednn() -> bool:
    """Return whether those kernels are off only because TensorFlow was imported first."""
    x86 = platform.machine().casefold() in ("x86_64", "amd64")
    return x86 and _ONEDNN not in os.environ and not uses_onednn()


def import_keras() -> None:
    """Import Keras, and with it its backend. Settings that the user has made are left alone."""
    if "keras" in sys.modules:
        return
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # Or it takes all of each GPU.
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", str(allowed_cores()))  # It ignores a quota.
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


@contextmanager
def as_os_error() -> Iterator[None]:
    """Raise TensorFlow's errors of a full disk as the `OSError` that any other write would."""
    import tensorflow as tf

    try:
        yield
    except (tf.errors.OpError, OSError) as error:
        for number in NO_ROOM:
            if os.strerror(number) in str(error):
                raise OSError(number, os.strerror(number)) from error
        raise
