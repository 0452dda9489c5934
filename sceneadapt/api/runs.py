"""Making a model: `train`."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from sceneadapt.api.classifier import DEVICES, Classifier, load
from sceneadapt.api.evaluations import report_on
from sceneadapt.api.planning import Job, RecipeLike, make_job, read_settings
from sceneadapt.core import progress as bars
from sceneadapt.core.catalog import entry_named
from sceneadapt.core.hub import fetch_weights
from sceneadapt.core.identity import Identity
from sceneadapt.core.outputs import PathLike
from sceneadapt.core.pixels import Reading
from sceneadapt.core.recipe import Recipe
from sceneadapt.core.runs import COMPLEXITY, GROUPS, REPORT
from sceneadapt.core.spec import Spec
from sceneadapt.core.unfinished import RunFolder
from sceneadapt.data.scenes import VALIDATION
from sceneadapt.errors import SettingError, TrainingError, require_choice
from sceneadapt.evaluation.scoring import score

Published = dict[str, dict[str, np.ndarray]]


def train(
    data: PathLike,
    out: PathLike,
    *,
    recipe: RecipeLike = None,
    overwrite: bool = False,
    reuse: bool = False,
    device: str = "cpu",
    progress: bool = True,
    **settings: Any,
) -> Classifier:
    """Train a model on labelled scenes, calibrate it, and save the run.

    If the same call was stopped before, this one carries on and gives the same model.

    Args:
        data: A folder of class folders, or a CSV manifest.
        out: The run folder to make.
        recipe: A YAML file or a mapping of settings.
        overwrite: Replace another run in `out`. A finished one stays until the new one finishes.
        reuse: If `out` holds a finished run of the same data and settings, return that.
        device: `cpu` or `gpu`. All GPUs are used, and all workers in `TF_CONFIG`.
        progress: Show bars on standard error.
        **settings: Any key of a recipe, such as `model`, `effort`, `seed`, `init`, `groups` or
            `bands`. These win over `recipe`.
    """
    wanted = read_settings(recipe, settings)
    require_choice("device", device, DEVICES)
    run = RunFolder(_own_folder(Path(out), device, reuse))
    recovered = run.recover()
    reuse |= recovered
    run.require_free(overwrite or reuse)
    with bars.showing(progress):
        job = make_job(data, wanted, device)
        published = _fetch_published(job.plan.recipe, job.init.card.spec if job.init else None)
        identity = job.identity()
        with run.locked():
            run.require_free(overwrite or reuse)  # Another process may have finished meanwhile.
            # The recovered model may itself be what --init now names.
            sought = identity.without("init") if recovered else identity
            if not (reuse and run.holds(sought, overwrite)):
                with run.begun(identity, overwrite):
                    if problem := _draft(job, identity, published, run, device):
                        raise TrainingError(
                            f"{problem} The last good weights are in {run.abandon()}, which every "
                            "verb takes as a model, and so does --init."
                        )
                    run.finish()
            return load(run.out, device=device)


def _own_folder(out: Path, device: str, reuse: bool) -> Path:
    """Return `out`, or for a worker that is not the chief, a folder that ends with its process."""
    if not os.environ.get("TF_CONFIG"):
        return out
    from sceneadapt.training.team import join_team

    team = join_team(device)  # Before anything can fail, so that the others hear of it.
    if reuse and team.workers > 1:
        raise SettingError("--reuse needs one worker: only the chief sees what is finished.")
    if team.chief:
        return out
    folder = tempfile.mkdtemp(prefix="sceneadapt-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def _draft(job: Job, identity: Identity, published: Published, run: RunFolder, device: str) -> str:
    """Write every result into the run's draft, and return what `train_run` does."""
    recipe, draft = job.plan.recipe, run.draft
    counts = ", ".join(f"{count:,} {split}" for split, count in job.data.counts.items())
    bars.remark(f"Training {recipe.model} at {recipe.size} px: {counts}")

    from sceneadapt.complexity.results import write_complexity
    from sceneadapt.training.run import train_run
    from sceneadapt.training.setting import Setting
    from sceneadapt.training.team import join_team

    if job.complexity:
        write_complexity(job.complexity, draft / COMPLEXITY)
    elif recipe.groups:  # The file may be the earlier run's, which this one replaces.
        (draft / COMPLEXITY).mkdir()
        shutil.copyfile(recipe.groups, draft / COMPLEXITY / GROUPS)
    team = join_team(device)
    setting = Setting(
        team, run.checkpoints, draft, published, job.init.weights() if job.init else {}
    )
    seen = job.init.seen() if job.init else None
    with team.together():
        team.require_agreement(identity)
        problem = train_run(job.plan, job.data, setting, seen)
    # On the validation split, so that the test split stays unseen until it is asked for.
    classifier = load(draft, device=device)
    reading = Reading(any_scale=True)  # The recipe may state another scale than the files do.
    scores = score(classifier.predictor(), job.data.split(VALIDATION), reading, VALIDATION)
    report_on(classifier, scores, reading, draft / REPORT)
    return problem


def _fetch_published(recipe: Recipe, init: Spec | None) -> Published:
    """Return the pretrained weights by model name. An earlier model with every stage needs none."""
    if init and (
        recipe.effort == "quick" or init.exits[-1].stage == entry_named(init.name).exits[-1][0]
    ):
        return {}
    return {
        str(one.model): fetch_weights(record, one.weights)
        for one in filter(None, (recipe, recipe.router))
        if one.pretrained and (record := entry_named(str(one.model)).pretrained)
    }
