"""Fitting models to scenes."""

from sceneadapt.frameworks import import_keras

import_keras()
