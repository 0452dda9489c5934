"""Making a model: `train`."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sceneadapt.api.classifier import DEVICES, Classifier, load
from sceneadapt.api.complexities import automatic_scores
from sceneadapt.api.evaluations import report_on
from sceneadapt.core import progress as bars
from sceneadapt.core.catalog import entry_named
from sceneadapt.core.folder import open_folder
from sceneadapt.core.hub import fetch_weights
from sceneadapt.core.outputs import PathLike
from sceneadapt.core.pixels import Pixels
from sceneadapt.core.plan import choose_size, make_plan, settle_model
from sceneadapt.core.recipe import Recipe, make_recipe
from sceneadapt.core.runs import COMPLEXITY, GROUPS, REPORT, require_free_run, writing_run
from sceneadapt.core.spec import Spec
from sceneadapt.data.groups import read_groups
from sceneadapt.data.images import AS_TRAINED
from sceneadapt.data.preparation import Prepared, prepare
from sceneadapt.data.scenes import SPLITS, TRAIN, VALIDATION
from sceneadapt.data.survey import learn_pixels, typical_side
from sceneadapt.errors import require_choice
from sceneadapt.evaluation.scoring import score


def train(
    data: PathLike,
    out: PathLike,
    *,
    recipe: PathLike | Mapping[str, Any] | None = None,
    overwrite: bool = False,
    device: str = "cpu",
    progress: bool = True,
    **settings: Any,
) -> Classifier:
    """Train a model on labelled scenes, calibrate it, and save the run.

    Args:
        data: A folder of class folders, or a CSV manifest.
        out: The run folder to make.
        recipe: A YAML file or a mapping of settings.
        overwrite: Replace a finished run in `out`, once the new one has finished.
        device: `cpu` or `gpu`.
        progress: Show bars on standard error.
        **settings: Any key of a recipe, such as `model`, `effort`, `seed`, `init`, `groups` or
            `bands`. These win over `recipe`.
    """
    out = Path(out)
    if isinstance(settings.get("init"), Classifier):
        settings["init"] = settings["init"].path
    wanted = make_recipe(recipe, **settings)
    require_choice("device", device, DEVICES)
    require_free_run(out, overwrite)
    init = open_folder(wanted.init) if wanted.init else None
    init_spec = init.card.spec if init else None
    if init and not wanted.weights:
        wanted = wanted.filled(pretrained=bool(init.card.provenance.get("pretrained")))
    wanted = settle_model(wanted, init_spec)
    earlier = init.seen() if init else None
    with bars.showing(progress):
        prepared = prepare(data, wanted.split, wanted.seed, earlier)
        pixels = _choose_pixels(prepared, wanted, init_spec)
        groups = _given_groups(wanted, prepared.classes, init_spec)
        published = _fetch_published(wanted, init_spec)
        complexity = None
        if wanted.router and not groups:
            complexity = automatic_scores(prepared.split(TRAIN), pixels, None, device)
            groups = complexity.groups
        images = {split: len(prepared.split(split)) for split in SPLITS}
        plan = make_plan(wanted, prepared.classes, pixels, images[TRAIN], groups, init_spec)
        counts = ", ".join(f"{count:,} {split}" for split, count in images.items())
        bars.remark(f"Training {wanted.model} at {pixels.size} px: {counts}")

        from sceneadapt.complexity.results import write_complexity
        from sceneadapt.training.fitting import Setting
        from sceneadapt.training.run import train_run

        with writing_run(out, overwrite) as draft:
            if complexity:
                write_complexity(complexity, draft / COMPLEXITY)
            elif wanted.groups:  # The file may be the earlier run's, which this one replaces.
                (draft / COMPLEXITY).mkdir()
                shutil.copyfile(wanted.groups, draft / COMPLEXITY / GROUPS)
            setting = Setting(device, draft, published, init.weights() if init else {})
            inherited = earlier[TRAIN] | earlier[VALIDATION] if earlier else set()
            train_run(plan, prepared, setting, draft, inherited)
        classifier = load(out, device=device)
        # On the validation split, so that the test split stays unseen until it is asked for.
        scores = score(classifier.predictor(), prepared.split(VALIDATION), AS_TRAINED, VALIDATION)
        report_on(classifier, scores, AS_TRAINED, out / REPORT)
    return classifier


def _given_groups(
    recipe: Recipe, classes: tuple[str, ...], init: Spec | None
) -> Mapping[str, Sequence[str]] | None:
    if recipe.groups:
        return read_groups(Path(recipe.groups), classes)
    if init and init.router and init.classes == classes:
        return {exit.name: exit.classes for exit in init.exits}
    return None


def _fetch_published(recipe: Recipe, init: Spec | None) -> dict[str, dict[str, np.ndarray]]:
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


def _choose_pixels(prepared: Prepared, recipe: Recipe, init: Spec | None) -> Pixels:
    size = choose_size(recipe, typical_side(prepared.survey))
    bands = recipe.bands
    if (
        init
        and not bands
        and {one.bands for one in prepared.survey.layouts.values()} == {init.pixels.source_bands}
    ):
        bands = init.pixels.bands
    return learn_pixels(prepared.survey, prepared.split(TRAIN), size, bands)
