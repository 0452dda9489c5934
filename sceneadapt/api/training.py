"""Making a model: `train` and `plan_training`."""

import atexit
import math
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sceneadapt import progress as bars
from sceneadapt.data.label_lists import label_heading
from sceneadapt.data.manifests import manifest_rows
from sceneadapt.data.scenes import NO_LABEL, SPLITS, VALIDATION, Scene
from sceneadapt.errors import SettingError, TrainingError, require_choice, warn
from sceneadapt.evaluation.budgets import replay_budgets
from sceneadapt.evaluation.scoring import score_outputs
from sceneadapt.geo.sources import Labelled, source_paths
from sceneadapt.inference.classifier import DEVICES, Classifier, Model, load
from sceneadapt.planning import Job, make_job
from sceneadapt.policy.stopping import Policy
from sceneadapt.spec.arguments import checked, passed_on
from sceneadapt.spec.catalog import FEW_LABELS_MODEL
from sceneadapt.spec.inputs import PathLike, Rasters, Reading
from sceneadapt.spec.recipe import Recipe, make_recipe
from sceneadapt.storage.destinations import delivered
from sceneadapt.storage.model_folder import Card
from sceneadapt.storage.outputs import write_csv
from sceneadapt.storage.remote import is_remote
from sceneadapt.storage.run_folder import RunFolder
from sceneadapt.task import task_of

if TYPE_CHECKING:
    from sceneadapt.training.calibration import FittedModel

RecipeLike = PathLike | Mapping[str, Any] | None
Labels = Sequence[str | int | Sequence[str | int]]


@checked
def train(
    data: Labelled,
    out: PathLike,
    *,
    labels: Labels | None = None,
    imagery: Rasters | None = None,
    label_column: str | None = None,
    recipe: RecipeLike = None,
    callbacks: Sequence[Any] = (),
    overwrite: bool = False,
    reuse: bool = False,
    device: str = "cpu",
    progress: bool = True,
    model: str | None = None,
    effort: str | None = None,
    seed: int | None = None,
    init: Model | None = None,
    keep_heads: bool | None = None,
    pretrained: bool | None = None,
    weights: PathLike | None = None,
    groups: PathLike | None = None,
    bands: Sequence[int] | int | str | None = None,
    nodata: float | str | None = None,
    ground_metres: float | str | None = None,
    tile: int | str | None = None,
    multilabel: bool | None = None,
    cover: float | None = None,
    size: int | None = None,
    width: float | None = None,
    batch_norm: bool | None = None,
    split: Sequence[float] | str | None = None,
    folds: int | None = None,
    frozen_to: str | None = None,
    views: int | None = None,
    augment: bool | None = None,
    balance: bool | None = None,
    initial_deviation: float | None = None,
    epochs: int | None = None,
    steps: int | None = None,
    validate_every: int | None = None,
    keep_best: bool | None = None,
    batch_size: int | None = None,
    optimizer: str | None = None,
    learning_rate: Sequence[float] | float | None = None,
    momentum: float | None = None,
    weight_decay: float | None = None,
    schedule: str | None = None,
    decay_every: int | None = None,
    label_smoothing: float | None = None,
    precision: str | None = None,
    cache_gb: float | None = None,
    max_accuracy_drop: float | None = None,
    max_unknown: float | None = None,
    router: Mapping[str, Any] | None = None,
) -> Classifier:
    """Train a model on labelled scenes, calibrate it, and save the run.

    If the same call was stopped before, this one carries on and gives the same model. The options
    from `model` on are the keys of a recipe, which `docs/training.md` describes. They win over
    `recipe`, and None leaves a key to the recipe or the data.

    Args:
        data: A folder of class folders, or a CSV manifest. With `imagery`, it is labels on the
            ground: a file of polygons or points, or a raster of class numbers. Of several, later
            ones add scenes and correct labels. With `labels`, it is images as `predict` takes them.
        out: The run folder to make, here or in an object store.
        labels: The class of each of those images, or a list of classes for each.
        imagery: A raster, or files and folders of adjoining rasters or of a file a band.
        label_column: The shapes' column of classes, unless only one could be meant.
        recipe: A YAML file or a mapping of settings.
        callbacks: Keras callbacks, which follow fine-tuning. The schedule sets the learning rate.
        overwrite: Replace another run in `out`. A finished one stays until the new one finishes.
        reuse: If `out` holds a finished run of the same data and settings, return that.
        device: `cpu` or `gpu`. Fine-tuning uses all GPUs, and all workers in `TF_CONFIG`.
        progress: Show bars on standard error.

    Example:
        >>> classifier = sceneadapt.train("scenes/", "runs/first", effort="quick")
    """
    wanted = _read_recipe(
        recipe, {k: one for k, one in locals().items() if k in Recipe.model_fields}
    )
    labelling = {"labels": labels, "imagery": imagery, "label_column": label_column}
    require_choice("device", device, DEVICES)
    if not all(hasattr(one, "on_epoch_end") for one in callbacks):
        raise SettingError("callbacks must be a list of `keras.callbacks.Callback`.")
    if is_remote(out):
        again = passed_on(locals(), train)
        again["reuse"] = True  # It may be only the upload that is left to do.
        with delivered(out, overwrite) as stand_in:
            train(data, stand_in, **again)
        return load(out, device=device)
    run = RunFolder(_own_folder(Path(out), device, reuse))
    reuse |= (recovered := run.recover())
    run.require_free(overwrite or reuse)
    with bars.showing(progress):
        job = make_job(data, labelling, wanted, device)
        plan, identity = job.plan, job.identity()
        published = {role: job.pretrained_weights(part) for role, part in plan.parts.items()}
        if callbacks:
            _warn_of_callbacks(job)
        with run.locked():
            run.require_free(overwrite or reuse)  # Another process may have finished meanwhile.
            # The recovered model may itself be what --init now names.
            if reuse and run.holds(identity.without("init") if recovered else identity, overwrite):
                return load(run.out, device=device)
            counts = ", ".join(f"{count:,} {name}" for name, count in job.data.counts.items())
            bars.remark(f"Training {plan.recipe.model} at {plan.recipe.size} px: {counts}")

            # TensorFlow takes seconds to import, so all that could be checked has been by now.
            from sceneadapt.models.saving import write_model
            from sceneadapt.training.plans import fit_plan
            from sceneadapt.training.strategy import get_distribution

            with run.begun(identity, overwrite):
                distribution = get_distribution(device)
                earlier = job.init.weights() if job.init else {}
                with distribution.training(identity):
                    fitted = fit_plan(
                        plan, job.data, published, earlier, distribution, run, callbacks
                    )
                    facts = job.provenance(fitted.spec, fitted.scores)
                    card = Card(spec=fitted.spec, calibration=fitted.calibration, provenance=facts)
                    write_model(
                        run.model, fitted.network, fitted.detectors, card, job.split_record()
                    )
                _tell_outcome(card, fitted.scores)
                sources = [] if labels else list(map(str, source_paths(data)))
                _write_records(run, job, fitted, sources)
                if fitted.divergence:
                    raise TrainingError(
                        f"{fitted.divergence} The last good weights are in {run.abandon()}, which "
                        "every verb takes as a model, and so does --init."
                    )
                run.finish()
            return load(run.out, device=device)


@checked
def plan_training(
    data: Labelled,
    *,
    labels: Labels | None = None,
    imagery: Rasters | None = None,
    label_column: str | None = None,
    recipe: RecipeLike = None,
    progress: bool = True,
    **settings: Any,
) -> dict[str, Any]:
    """Say what `train` would do with the same settings, without training or writing anything.

    Returns:
        The `recipe` with its defaults filled in, the `images` in each split, the `schedule` and
        a routed model's `router_schedule`. A schedule is None if nothing is fine-tuned. Otherwise
        it has `steps`, `epochs`, `validations`, and under `learning_rates`, for each peak rate,
        the rate at the last step before each validation.

    Example:
        >>> sceneadapt.plan_training("scenes/", effort="best")["schedule"]["steps"]
    """
    with bars.showing(progress):
        labelling = {"labels": labels, "imagery": imagery, "label_column": label_column}
        return make_job(data, labelling, _read_recipe(recipe, settings), "cpu").describe()


def _read_recipe(recipe: RecipeLike, settings: dict[str, Any]) -> Recipe:
    init = settings.get("init")
    return make_recipe(
        recipe, **settings | {"init": init.path if isinstance(init, Classifier) else init}
    )


def _warn_of_callbacks(job: Job) -> None:
    if not job.plan.tuned:
        warn("Nothing is fine-tuned at this effort and on these labels, so no callback is called.")
    elif job.data.folds > 1:
        warn(
            "With so few labels the model is cross-validated, and callbacks follow only the first "
            "fold. To stop or save the final model with one, pass folds=1."
        )


def _write_records(run: RunFolder, job: Job, fitted: "FittedModel", sources: list[str]) -> None:
    """Write all of a run but its model. The report is of held-out images, never of test ones."""
    from sceneadapt.complexity.results import write_complexity
    from sceneadapt.reports.report import Subject, write_report
    from sceneadapt.training.tensorboard import scalar_log

    run.write_records(job.plan.recipe, fitted.history)
    _write_split(run, job.data.scenes)
    if job.complexity:
        write_complexity(job.complexity, run.complexity)
    with scalar_log(run.tensorboard) as log:
        name = f"calibrated validation {job.data.task.score_name}"
        log(0, {f"{name}/{key}": one for key, one in fitted.scores.items()})
    policy = Policy(fitted.spec, fitted.calibration)
    split = "cross-validation" if job.data.folds > 1 else VALIDATION
    scores = score_outputs(policy, job.data.held_out, fitted.outputs, split)
    budgets = replay_budgets(policy, fitted.outputs, scores.truth)
    subject = Subject(run.out.resolve().name, sources, policy)
    write_report(run.report, scores, subject, Reading(), fitted.history, budgets)


def _write_split(run: RunFolder, scenes: Sequence[Scene]) -> None:
    """Keep the split in a file that repeats it when it is given as DATA."""
    if not scenes[0].window:
        return write_csv(run.split, manifest_rows(scenes))
    from sceneadapt.geo.polygons import write_tiles

    kept = [scene for scene in scenes if scene.split in SPLITS]
    columns = {name: [getattr(one, name) for one in kept] for name in ("split", "shape")}
    labels = {label_heading(kept): [scene.label or NO_LABEL for scene in kept]}
    write_tiles(run.split_tiles, kept, labels | columns)


def _tell_outcome(card: Card, scores: Mapping[str, float]) -> None:
    budget, each = card.calibration.max_accuracy_drop, (f"{v:.2%} {k}" for k, v in scores.items())
    bars.remark(f"Validation {task_of(card.spec).score_name}: {', '.join(each)}")
    if card.spec.name == FEW_LABELS_MODEL and card.spec.name in scores:
        bars.remark(f"Keeping {card.spec.name}, which predicts far more slowly")
    if card.spec.exits_by_confidence and budget and card.calibration.threshold() > 1:
        warn(
            f"Early exit is off: a budget of {budget:g} points needs "
            f"{math.ceil(100 / budget) - 1:,} images to calibrate on. Add some, or raise "
            "--max-accuracy-drop."
        )


def _own_folder(out: Path, device: str, reuse: bool) -> Path:
    """Return `out`, or for a worker that is not the chief, a folder that ends with its process."""
    if not os.environ.get("TF_CONFIG"):
        return out
    from sceneadapt.training.strategy import get_distribution

    # Before anything can fail, so that the others hear of it.
    distribution = get_distribution(device)
    if reuse and distribution.workers > 1:
        raise SettingError("--reuse needs one worker: only the chief sees what is finished.")
    if distribution.chief:
        return out
    folder = tempfile.mkdtemp(prefix="sceneadapt-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
