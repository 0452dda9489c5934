"""Attention maps: where a model looked."""

from sceneadapt.core.frameworks import import_keras

import_keras()
