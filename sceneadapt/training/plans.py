"""Fitting every network of a plan: the model, and any rival or router."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace

import keras

from sceneadapt.data.preparation import Prepared
from sceneadapt.models.weights import Weights
from sceneadapt.spec.model import LEVELS
from sceneadapt.spec.plan import Plan
from sceneadapt.storage.run_folder import RunFolder
from sceneadapt.training.calibration import FittedModel
from sceneadapt.training.fitting import fit
from sceneadapt.training.router import add_router
from sceneadapt.training.strategy import Distribution

_WITHIN_REACH = 1.15  # Of a rival's loss. From further behind, fine-tuning is not worth its time.


def fit_plan(
    plan: Plan,
    data: Prepared,
    published: Mapping[str, Weights],
    earlier: Weights,
    distribution: Distribution,
    run: RunFolder,
    callbacks: Sequence[keras.callbacks.Callback],
) -> FittedModel:
    """Return the model to keep. The arguments are `fit`'s, with `published` by `Plan.parts`."""
    own = functools.partial(
        fit, plan, data, published["model"], earlier, distribution, run, callbacks
    )
    if plan.rival:
        # On a few dozen images, accuracy would choose by chance.
        truth = data.task.truth(data.held_out, data.classes)

        def loss(model: FittedModel) -> float:
            return data.task.log_loss(model.outputs[LEVELS[-1]], truth)

        rival = fit(plan.rival, data, published["rival"], {}, distribution, run)
        fitted = own(lambda frozen: loss(frozen) < _WITHIN_REACH * loss(rival))
        scores = fitted.scores | {rival.spec.name: rival.score}
        return replace(min(fitted, rival, key=loss), scores=scores)
    fitted = own()
    if plan.router:
        levels = {name: exit.name for exit in plan.frozen.exits for name in exit.classes}
        by_level = replace(data, scenes=[replace(s, label=levels[s.label]) for s in data.scenes])
        router = fit(plan.router, by_level, published["router"], earlier, distribution, run)
        return add_router(fitted, router, by_level, plan.router.recipe.seed, distribution.device)
    return fitted
