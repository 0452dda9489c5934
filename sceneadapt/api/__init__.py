"""The public functions. Each checks its arguments before it imports TensorFlow, if it needs to."""

from sceneadapt.api.analyses import count_regions, faithfulness
from sceneadapt.api.building import build_model, dataset, list_models
from sceneadapt.api.classifier import Classifier, load, predict
from sceneadapt.api.client import Client, connect
from sceneadapt.api.complexities import make_study, score_complexity
from sceneadapt.api.data_sets import describe_data, make_manifest
from sceneadapt.api.demonstration import demo
from sceneadapt.api.evaluations import evaluate
from sceneadapt.api.explanations import explain
from sceneadapt.api.exports import export
from sceneadapt.api.maps import map_scene
from sceneadapt.api.planning import plan_training
from sceneadapt.api.runs import train
from sceneadapt.complexity.levels import Complexity
from sceneadapt.core.explanations import Explanation
from sceneadapt.core.predictions import Predictions
from sceneadapt.errors import SceneAdaptError, SceneAdaptWarning
from sceneadapt.evaluation.metrics import Evaluation

__all__ = [
    "Classifier",
    "Client",
    "Complexity",
    "Evaluation",
    "Explanation",
    "Predictions",
    "SceneAdaptError",
    "SceneAdaptWarning",
    "build_model",
    "connect",
    "count_regions",
    "dataset",
    "demo",
    "describe_data",
    "evaluate",
    "explain",
    "export",
    "faithfulness",
    "list_models",
    "load",
    "make_manifest",
    "make_study",
    "map_scene",
    "plan_training",
    "predict",
    "score_complexity",
    "train",
]
