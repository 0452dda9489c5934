"""Attention maps: where a model looked."""

from sceneadapt.frameworks import import_keras

import_keras()
