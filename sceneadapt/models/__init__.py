"""Keras models."""

from sceneadapt.frameworks import import_keras

import_keras()
