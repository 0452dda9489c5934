"""Fitting an inverted residual block's weights into a copy with fewer hidden channels."""

from collections.abc import Mapping

import keras
import numpy as np

from sceneadapt.models.weights import Weights

_PROJECTION = ".conv_pwl/kernel"


def thinned(weights: Weights, variables: Mapping[str, keras.Variable]) -> Weights:
    """Return `weights` with only the channels that add most to each narrower block's output."""
    weights = dict(weights)
    for block in [name.removesuffix(_PROJECTION) for name in weights if name.endswith(_PROJECTION)]:
        projection = weights[block + _PROJECTION][0, 0]
        wanted = variables[block + _PROJECTION].shape[2]
        if wanted >= len(projection):
            continue
        # A model without BatchNorm has none of these.
        spread, gain, variance = (
            weights.get(f"{block}.{one}", 1.0)
            for one in ("bn2/gamma", "bn3/gamma", "bn3/moving_variance")
        )
        importance = np.abs(spread) * np.linalg.norm(
            projection * gain / np.sqrt(variance + 1e-5), axis=1
        )
        kept = np.sort(np.argsort(-importance, kind="stable")[:wanted])
        for name in [name for name in weights if name.startswith(f"{block}.")]:
            for axis, length in enumerate(variables[name].shape):
                if weights[name].shape[axis] != length:
                    weights[name] = weights[name].take(kept, axis)
    return weights
