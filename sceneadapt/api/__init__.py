"""The public functions. Each checks its arguments before it imports TensorFlow, if it needs to."""

from sceneadapt.api.building import build_model, dataset
from sceneadapt.api.classifier import Classifier, evaluate, load, predict
from sceneadapt.api.demonstration import demo
from sceneadapt.api.exports import export
from sceneadapt.api.runs import train
from sceneadapt.core.predictions import Predictions
from sceneadapt.errors import SceneAdaptError
from sceneadapt.evaluation.metrics import Evaluation

__all__ = [
    "Classifier",
    "Evaluation",
    "Predictions",
    "SceneAdaptError",
    "build_model",
    "dataset",
    "demo",
    "evaluate",
    "export",
    "load",
    "predict",
    "train",
]
