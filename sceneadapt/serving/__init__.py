"""Writing models for other runtimes, and checking what was written."""

from sceneadapt.frameworks import import_keras

import_keras()
