"""A whole training run: from prepared scenes to the files of a run folder."""

import math
from dataclasses import replace

import keras
import numpy as np

from sceneadapt.core import progress, runs
from sceneadapt.core.catalog import entry_named
from sceneadapt.core.folder import MODEL_IN_RUN, Card, finish_folder
from sceneadapt.core.frameworks import missed_onednn
from sceneadapt.core.plan import Plan
from sceneadapt.core.stopping import NEVER
from sceneadapt.core.version import VERSION
from sceneadapt.data.copies import SplitRecord, record_splits
from sceneadapt.data.manifests import write_manifest
from sceneadapt.data.preparation import Prepared
from sceneadapt.data.scenes import TRAIN, VALIDATION
from sceneadapt.errors import warn
from sceneadapt.evaluation.scoring import class_indices
from sceneadapt.models.storage import float32_policy, write_network
from sceneadapt.training.fitting import fit
from sceneadapt.training.frozen_pass import Labelled
from sceneadapt.training.setting import Setting
from sceneadapt.training.tensorboard import scalar_log


def train_run(plan: Plan, data: Prepared, setting: Setting, inherited: SplitRecord | None) -> str:
    """Train as planned and write the run into the setting's draft.

    `inherited` is the record of an `--init` model's images.

    Returns:
        Nothing if all went well. Otherwise why the loss stopped being finite, and the draft then
        holds the last good weights.
    """
    recipe, folder = plan.recipe, setting.draft
    if plan.tuned and setting.team.device == "cpu" and missed_onednn():
        warn(
            "TensorFlow was imported before sceneadapt, and chose its slower CPU kernels, which "
            "also round differently. Import sceneadapt first, or set TF_ENABLE_ONEDNN_OPTS=1."
        )
    train, validation = (
        Labelled(scenes, class_indices(scenes, data.classes))
        for scenes in map(data.split, (TRAIN, VALIDATION))
    )
    with keras.device(f"{setting.team.device}:0"), float32_policy():
        fitted = fit(plan, train, validation, setting)
        network, accuracies, problem = fitted.best.network, fitted.accuracies, fitted.problem
        if plan.router:
            from sceneadapt.training.router import fit_router  # Brings in scikit-learn, slowly.

            levels = (
                replace(one, truth=np.array(network.spec.homes)[one.truth])
                for one in (train, validation)
            )
            router = fit_router(plan.router, next(levels), next(levels), setting)
            network.router = router.best.network
            problem = problem or (router.problem and f"In the router: {router.problem}")
            accuracies = accuracies | {"router": router.best.accuracy}
        write_network(network, folder / MODEL_IN_RUN)
    progress.remark(
        "Validation accuracy: "
        + ", ".join(f"{share:.2%} {name}" for name, share in accuracies.items())
    )
    calibration = fitted.best.calibration
    wanted = network.spec.exits_by_confidence and recipe.max_accuracy_drop
    if wanted and calibration.threshold() == NEVER:
        warn(
            f"Early exit is off: a budget of {recipe.max_accuracy_drop:g} points needs "
            f"{math.ceil(100 / recipe.max_accuracy_drop) - 1:,} validation images. Add some, or "
            "raise --max-accuracy-drop."
        )

    with scalar_log(folder / runs.TENSORBOARD) as log:
        log(0, {f"calibrated validation accuracy/{name}": one for name, one in accuracies.items()})

    record = entry_named(network.spec.name).pretrained if recipe.pretrained else None
    provenance = {
        "sceneadapt": VERSION,
        "keras": keras.__version__,
        "effort": recipe.effort,
        "seed": recipe.seed,
        "pretrained": record and {"repository": record.repository, "licence": record.licence},
        "images": data.counts,
        "validation_accuracy": accuracies,
    }
    card = Card(spec=network.spec, calibration=calibration, provenance=provenance)
    finish_folder(folder / MODEL_IN_RUN, card, record_splits(data.scenes, inherited))
    (folder / runs.RECIPE).write_text(recipe.to_yaml(), encoding="utf-8")
    write_manifest(folder / runs.SPLIT, sorted(data.scenes, key=lambda scene: scene.path))
    runs.write_history(folder, fitted.history)
    return problem
