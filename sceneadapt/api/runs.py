"""Making a model: `train`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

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
from sceneadapt.core.runs import COMPLEXITY, REPORT, require_free_run, writing_run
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
    wanted = settle_model(wanted, init_spec)
    with bars.showing(progress):
        prepared = prepare(data, wanted.split, wanted.seed)
        pixels = _choose_pixels(prepared, wanted, init_spec)
        groups = read_groups(Path(wanted.groups), prepared.classes) if wanted.groups else None
        published = {
            str(one.model): fetch_weights(record, one.weights)
            for one in filter(None, (wanted, wanted.router))
            if one.pretrained and (record := entry_named(str(one.model)).pretrained)
        }
        complexity = None
        if wanted.router and not groups:
            complexity = automatic_scores(prepared.split(TRAIN), pixels, None, device)
            groups = complexity.groups
        plan = make_plan(
            wanted, prepared.classes, pixels, len(prepared.split(TRAIN)), groups, init_spec
        )
        counts = ", ".join(f"{len(prepared.split(split)):,} {split}" for split in SPLITS)
        bars.remark(f"Training {wanted.model} at {pixels.size} px: {counts}")

        from sceneadapt.training.fitting import Setting
        from sceneadapt.training.run import train_run

        with writing_run(out, overwrite) as draft:
            setting = Setting(device, draft, published, init.weights() if init else {})
            train_run(plan, prepared, setting, draft)
            if complexity:
                from sceneadapt.complexity.results import write_complexity

                write_complexity(complexity, draft / COMPLEXITY)
            _report(load(draft, device=device), prepared, draft / REPORT)
    return load(out, device=device)


def _report(classifier: Classifier, prepared: Prepared, path: Path) -> None:
    """Report on the validation split, so that the test split stays unseen until it is asked for."""
    evaluation = score(classifier.predictor(), prepared.split(VALIDATION), AS_TRAINED, VALIDATION)
    report_on(classifier, evaluation, AS_TRAINED, path)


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
