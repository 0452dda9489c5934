"""Writing models for other runtimes, and checking what was written."""

from sceneadapt.core.frameworks import import_keras

import_keras()
