"""The public functions. Each checks its arguments before it imports TensorFlow, if it needs to."""

from sceneadapt.api.building import adopt, build_model, dataset, list_models
from sceneadapt.api.complexity import make_study, score_complexity
from sceneadapt.api.data_sets import describe_data, make_manifest
from sceneadapt.api.demos import demo
from sceneadapt.api.evaluations import compare, evaluate
from sceneadapt.api.explanations import count_regions, explain, faithfulness
from sceneadapt.api.exports import export
from sceneadapt.api.labelling import audit, suggest
from sceneadapt.api.maps import map_scene
from sceneadapt.api.predictions import predict, write_predictions
from sceneadapt.api.training import plan_training, train
from sceneadapt.complexity.levels import Complexity
from sceneadapt.errors import SceneAdaptError, SceneAdaptWarning
from sceneadapt.evaluation.audit import Audit
from sceneadapt.evaluation.comparison import Comparison
from sceneadapt.inference.classifier import Classifier, load
from sceneadapt.inference.client import Client, connect
from sceneadapt.spec.explanations import Explanation
from sceneadapt.spec.predictions import Predictions
from sceneadapt.task.metrics import Evaluation

__all__ = [
    "Audit",
    "Classifier",
    "Client",
    "Comparison",
    "Complexity",
    "Evaluation",
    "Explanation",
    "Predictions",
    "SceneAdaptError",
    "SceneAdaptWarning",
    "adopt",
    "audit",
    "build_model",
    "compare",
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
    "suggest",
    "train",
    "write_predictions",
]
