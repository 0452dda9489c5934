"""Keras models. Importing this package imports Keras, and with it TensorFlow, quietly."""

import os
import sys

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # Off by default on older x86 CPUs.

if "keras" not in sys.modules:
    # TensorFlow's first lines go straight to the descriptor, before any log level applies.
    _stderr = os.dup(2)
    with open(os.devnull, "wb") as _nowhere:
        os.dup2(_nowhere.fileno(), 2)
    try:
        import keras  # noqa: F401
    finally:
        os.dup2(_stderr, 2)
        os.close(_stderr)
