"""From data and settings to a plan, with nothing trained yet."""

import importlib.metadata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from sceneadapt import __version__
from sceneadapt.complexity.levels import Complexity
from sceneadapt.data.copies import SplitRecord, record_splits
from sceneadapt.data.groups import read_groups
from sceneadapt.data.label_lists import AS_FOUND, Expected
from sceneadapt.data.preparation import Prepared, prepare
from sceneadapt.data.scenes import BUFFER
from sceneadapt.data.statistics import learn_input_spec, typical_side
from sceneadapt.errors import DataError, SettingError, listed, warn
from sceneadapt.geo.sources import Labelled, list_labelled
from sceneadapt.spec.catalog import entry_named, require_unrouted
from sceneadapt.spec.model import Spec
from sceneadapt.spec.plan import Plan, choose_size, make_plan, settle_model, with_rival
from sceneadapt.spec.recipe import DEFAULT_COVER, Recipe
from sceneadapt.spec.schedule import make_schedule
from sceneadapt.storage.hub import fetch_weights
from sceneadapt.storage.identity import Identity
from sceneadapt.storage.model_folder import WEIGHTS, ModelFolder, checksum, open_folder
from sceneadapt.task.targets import class_key, require_one_label
from sceneadapt.text import printable


@dataclass(frozen=True)
class Job:
    """A plan, its data, the `--init` model, and the automatic scores that made its groups."""

    plan: Plan
    data: Prepared
    init: ModelFolder | None
    complexity: Complexity | None

    def identity(self) -> Identity:
        """Return all that decides the result."""
        settings = _deciding(self.plan.recipe)
        settings["init"] = self.init and self.init.card.files[WEIGHTS]
        if router := self.plan.router:
            settings |= {f"router.{key}": one for key, one in _deciding(router.recipe).items()}
            settings |= {f"the {e.name} group": list(e.classes) for e in self.plan.frozen.exits}
        used = (scene for scene in self.data.scenes if scene.split != BUFFER)
        images = [(printable(s.path), s.digest, s.label, s.split) for s in used]
        return Identity(settings=settings, images=images)

    def describe(self) -> dict[str, Any]:
        """Return what `plan_training` does."""
        plan, images = self.plan, len(self.data.learned)
        return {
            "recipe": plan.recipe.model_dump(mode="json", exclude_none=True),
            "images": self.data.counts,
            "schedule": _describe_schedule(plan, images),
            "router_schedule": plan.router and _describe_schedule(plan.router, images),
        }

    def pretrained_weights(self, plan: Plan) -> dict[str, np.ndarray]:
        """Fetch those of one of `Plan.parts`, unless an `--init` model has every stage."""
        if not (record := plan.recipe.pretrained and entry_named(plan.frozen.name).pretrained):
            return {}
        if init := self.init and self.init.card.spec:
            whole = init.exits[-1].stage == entry_named(init.name).exits[-1][0]
            if whole or self.plan.recipe.effort == "quick":
                return {}
        return fetch_weights(record, plan.recipe.weights)

    def split_record(self) -> SplitRecord:
        """Return the record of which images the model has met."""
        earlier = self.init.split_record() if self.init else None
        return record_splits(self.data.scenes, self.data.folds > 1, earlier)

    def provenance(self, spec: Spec, scores: dict[str, float]) -> dict[str, Any]:
        """Return where the model comes from, for its card."""
        recipe = self.plan.recipe
        record = entry_named(spec.name).pretrained if recipe.pretrained else None
        return {
            "sceneadapt": __version__,
            "keras": importlib.metadata.version("keras"),
            "effort": recipe.effort,
            "seed": recipe.seed,
            "pretrained": record and {"repository": record.repository, "licence": record.licence},
            "images": self.data.counts,
            "folds": self.data.folds,
            "validation_" + self.data.task.score_name.replace(" ", "_"): scores,
        }


def _deciding(recipe: Recipe) -> dict[str, Any]:
    settings = recipe.model_dump(
        mode="json", exclude={"router", "groups", "init", "cache_gb", "tile"}
    )
    return settings | {"weights": recipe.weights and checksum(Path(recipe.weights))}


def make_job(data: Labelled, labelling: Mapping[str, Any], wanted: Recipe, device: str) -> Job:
    """Check and split the data, and fill in every default. `labelling` is for `list_labelled`."""
    init = open_folder(wanted.init) if wanted.init else None
    init_spec = init.card.spec if init else None
    if init and not wanted.weights:
        wanted = wanted.filled(pretrained=bool(init.card.provenance.get("pretrained")))
    wanted = settle_model(wanted, init_spec)
    options = {**labelling, **wanted.model_dump(include={"tile", "multilabel", "cover"})}
    known = init_spec and init_spec.input
    from_shapes = (
        known if known and known.ground_metres and (known.centred or known.cover) else None
    )
    expected = Expected.by(init_spec)._replace(asks=True) if init_spec else AS_FOUND
    scenes = list_labelled(data, options | {"any_scale": True}, from_shapes, expected=expected)
    require_unrouted(str(wanted.model), scenes[0].multilabel)
    if scenes[0].multilabel:
        wanted = wanted.model_copy(update={"multilabel": True})
    elif wanted.cover:
        raise SettingError("cover is for several labels a scene. Pass --multilabel as well.")
    if scenes[0].window:
        cover = (from_shapes and from_shapes.cover) or DEFAULT_COVER
        wanted = wanted.filled(
            tile=scenes[0].window.height, cover=cover if wanted.multilabel else None
        )
    prepared = prepare(scenes, wanted, init.split_record() if init else None)
    if init_spec:
        prepared = replace(prepared, classes=_in_earlier_order(prepared.classes, init_spec.classes))
    train, wanted = prepared.learned, wanted.filled(folds=prepared.folds)
    size = choose_size(wanted, typical_side(prepared.survey))
    input_spec = learn_input_spec(
        prepared.survey, train, size, wanted, init_spec.input if init_spec else None
    )
    if wanted.keep_heads and init_spec:  # The heads know only the scaling that they learned with.
        if not init_spec.thresholds:
            require_one_label(scenes, "this model")
        if input_spec.dtype != init_spec.input.dtype or len(input_spec.bands) != len(
            init_spec.input.bands
        ):
            raise DataError("The data's bands or their type are not those that the model takes.")
        input_spec = input_spec.model_copy(
            update=init_spec.input.model_dump(include={"mean", "deviation"})
        )
    groups = _given_groups(wanted, prepared.classes, init_spec)
    complexity = None
    if wanted.router and not groups:
        from sceneadapt.complexity.automatic import score_automatically

        complexity = score_automatically(train, input_spec, None, device)
        groups = complexity.groups
    plan = make_plan(wanted, prepared.classes, input_spec, len(train), groups, init_spec)
    if wanted.keep_heads and init_spec and init_spec.classes != prepared.classes:
        raise DataError(
            f"The model has the classes {listed(init_spec.classes, 30)}, but the data has "
            f"{listed(prepared.classes, 30)}. Give the data that it was trained on."
        )
    return Job(with_rival(plan, len(train)), prepared, init, complexity)


def _describe_schedule(plan: Plan, images: int) -> dict[str, Any] | None:
    if not plan.tuned:
        return None
    schedule = make_schedule(plan.recipe, images)
    ends = schedule.round_ends
    return {
        "steps": schedule.steps,
        "epochs": schedule.steps / schedule.epoch,
        "validations": len(ends),
        "learning_rates": [
            [float(f"{peak * schedule.share(end - 1):.3g}") for end in ends]
            for peak in plan.recipe.learning_rate or ()
        ],
    }


def _given_groups(
    recipe: Recipe, classes: tuple[str, ...], init: Spec | None
) -> Mapping[str, Sequence[str]] | None:
    if recipe.groups:
        return read_groups(Path(recipe.groups), classes)
    if init and init.router and init.classes == classes:
        return {exit.name: exit.classes for exit in init.exits}
    return None


def _in_earlier_order(classes: Sequence[str], earlier: Sequence[str]) -> tuple[str, ...]:
    """Put new classes after an earlier model's, since maps know classes by their numbers."""
    places = {class_key(name): place for place, name in enumerate(earlier)}
    kept = set(map(class_key, classes))
    if dropped := [name for name in earlier if class_key(name) not in kept]:
        warn(
            f"The data has no images of {listed(dropped)}, so the new model drops those classes "
            "of the --init model. Later classes get other numbers and colours in maps."
        )
    return tuple(sorted(classes, key=lambda name: places.get(class_key(name), len(places))))
