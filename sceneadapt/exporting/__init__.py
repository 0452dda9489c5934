"""Writing models for other runtimes, and checking what was written."""

import sceneadapt.models  # noqa: F401  # First, so that TensorFlow starts quietly.
