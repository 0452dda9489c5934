"""Keras models."""

from sceneadapt.core.frameworks import import_keras

import_keras()
