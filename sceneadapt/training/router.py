"""The complexity router: a fine-tuned network, then a linear SVM on its features."""

import warnings
from dataclasses import replace

import numpy as np

from sceneadapt.data.preparation import Prepared
from sceneadapt.errors import TrainingError
from sceneadapt.models.devices import part_runner
from sceneadapt.spec.model import PIXELS, ROUTE
from sceneadapt.task.targets import class_indices
from sceneadapt.training.calibration import FittedModel, blend_logits
from sceneadapt.training.frozen_pass import sweep


def add_router(
    fitted: FittedModel, router: FittedModel, data: Prepared, seed: int, device: str
) -> FittedModel:
    """Give a fitted router its SVM, and return the routed model with that router in place.

    The SVM is linear, so it becomes the network's last layer: it needs no pickle, and every export
    carries it. The scenes of `data` are labelled with the level of their class.
    """
    from sklearn.exceptions import ConvergenceWarning  # Slow to import, and only routers need it.
    from sklearn.svm import LinearSVC

    network = fitted.network.router = router.network
    train, validation = data.learned, data.held_out
    tensors, input_spec = network.exits[ROUTE], network.spec.input
    run = part_runner(network, input_spec.size, PIXELS, [tensors.features], device)
    train_features, validation_features = (
        np.concatenate(
            [
                known[tensors.features]
                for *_, known in sweep("Router features", one, input_spec, [run])
            ]
        ).astype(float)
        for one in (train, validation)
    )
    centre, spread = train_features.mean(axis=0), train_features.std() + 1e-6
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        svm = LinearSVC(C=0.01, random_state=seed)
        svm.fit((train_features - centre) / spread, class_indices(train, network.spec.classes))
    kernel = svm.coef_.T / spread
    bias = svm.intercept_ - centre @ kernel
    tensors.learned_layer.set_weights([kernel, bias])
    levels = class_indices(validation, network.spec.classes)
    parts = [validation_features @ kernel + bias]
    logits = blend_logits(network, network.spec.exits[0], parts, (), levels)
    outputs = fitted.outputs | {ROUTE: data.task.to_probabilities(logits)}
    # A familiar image meets the exit that the router picks, which may not be its own.
    novelties = np.hstack([outputs[exit.novelty] for exit in fitted.network.spec.exits])
    novelties = novelties[np.arange(len(levels)), logits.argmax(axis=1)]
    divergence = router.divergence and TrainingError(f"In the router: {router.divergence}")
    return replace(
        fitted,
        calibration=fitted.calibration.with_novelties([novelties]),
        outputs=outputs,
        scores=fitted.scores | {"router": data.task.score(outputs[ROUTE], levels)},
        divergence=fitted.divergence or divergence,
    )
