"""Holding an export to the answers of `predict`."""

import numpy as np

from sceneadapt.errors import ExportError

TOLERANCE = 2e-3

Answers = tuple[np.ndarray, np.ndarray]  # Probabilities and exits, as `run_chain` gives them.


def require_same(what: str, found: Answers, expected: Answers) -> None:
    """Raise `ExportError` unless an export's answers are the expected ones."""
    same = (abs(found[0] - expected[0]).max(axis=1) <= TOLERANCE) & (found[1] == expected[1])
    # Rounding may tip one image that lies on a threshold, but that excuses no exit altogether.
    if (differing := int((~same).sum())) > 1 or set(expected[1][same]) != set(expected[1]):
        raise ExportError(
            f"{what} differs from predict on {differing} of {len(same)} check images, so it was "
            "not published. Please report this with your TensorFlow and Keras versions."
        )
