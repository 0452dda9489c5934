"""The complexity router: a fine-tuned network, then a linear SVM on its features."""

import warnings
from dataclasses import replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from sceneadapt.core.plan import Plan
from sceneadapt.core.spec import PIXELS, ROUTE
from sceneadapt.models.assembly import ROUTER_PREFIX
from sceneadapt.models.devices import part_runner
from sceneadapt.training.answering import calibrate
from sceneadapt.training.fitting import Fitted, fit
from sceneadapt.training.frozen_pass import Labelled, sweep
from sceneadapt.training.setting import Setting


def fit_router(plan: Plan, train: Labelled, validation: Labelled, setting: Setting) -> Fitted:
    """Fit a router to images whose truth is the level of their class.

    The SVM is linear, so it becomes the network's last layer: it needs no pickle, and every export
    carries it.
    """
    fitted = fit(plan, train, validation, setting, ROUTER_PREFIX)
    network = fitted.best.network
    tensors, pixels = network.exits[ROUTE], network.spec.pixels
    run = part_runner(network, pixels.size, PIXELS, [tensors.features], setting.team.device)
    train_features, validation_features = (
        np.concatenate(
            [
                known[tensors.features]
                for *_, known in sweep("Router features", one.scenes, pixels, [run])
            ]
        ).astype(float)
        for one in (train, validation)
    )
    centre, spread = train_features.mean(axis=0), train_features.std() + 1e-6
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        svm = LinearSVC(C=0.01, random_state=plan.recipe.seed)
        svm.fit((train_features - centre) / spread, train.truth)
    kernel = svm.coef_.T / spread
    bias = svm.intercept_ - centre @ kernel
    tensors.learned_layer.set_weights([kernel, bias])
    logits = {ROUTE: validation_features @ kernel + bias}
    return replace(fitted, best=calibrate(network, logits, {}, validation.truth, 0))
