"""Fitting models to scenes."""

from sceneadapt.core.frameworks import import_keras

import_keras()
