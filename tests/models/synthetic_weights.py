"""Random weights in timm's layout, the same here and in `tools/make_reference_outputs.py`."""

import zlib

import numpy as np


def synthetic_weights(shapes):
    weights = {}
    for name, shape in shapes.items():
        noise = np.random.default_rng(zlib.crc32(name.encode())).random(shape, np.float32) - 0.5
        if len(shape) > 1:
            weights[name] = noise * np.float32((24 / np.prod(shape[1:])) ** 0.5)
        else:
            weights[name] = 0.3 * noise + name.endswith(("weight", "running_var"))
    return weights
