"""Fitting models to scenes."""

import sceneadapt.models  # noqa: F401  # First, so that TensorFlow starts quietly.
