"""The eight views of a scene from above: flips and quarter turns."""

import numpy as np

# Bit 0 swaps the axes, bit 1 reverses the rows and bit 2 the columns. Neighbours in this order
# differ the most, so the first few views already cover every direction.
ORDER = (0, 7, 3, 4, 6, 1, 5, 2)


def view(batch: np.ndarray, index: int) -> np.ndarray:
    """Return one view of `[n, side, side, channels]`, without copying. View 0 is unchanged."""
    bits = ORDER[index]
    turned = batch.swapaxes(1, 2) if bits & 1 else batch
    return turned[:, :: -1 if bits & 2 else 1, :: -1 if bits & 4 else 1]
