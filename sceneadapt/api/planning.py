"""From data and settings to a plan, with nothing trained yet: `plan_training`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sceneadapt.api.classifier import Classifier
from sceneadapt.api.complexities import automatic_scores
from sceneadapt.complexity.levels import Complexity
from sceneadapt.core import progress as bars
from sceneadapt.core.folder import WEIGHTS, ModelFolder, checksum, open_folder
from sceneadapt.core.identity import Identity
from sceneadapt.core.outputs import PathLike
from sceneadapt.core.plan import Plan, choose_size, make_plan, settle_model
from sceneadapt.core.recipe import Recipe, make_recipe
from sceneadapt.core.schedule import make_schedule
from sceneadapt.core.spec import Spec
from sceneadapt.core.text import printable
from sceneadapt.data.groups import read_groups
from sceneadapt.data.preparation import Prepared, prepare
from sceneadapt.data.scaling import learn_pixels, typical_side
from sceneadapt.data.scenes import TRAIN, class_key
from sceneadapt.errors import listed, warn

RecipeLike = PathLike | Mapping[str, Any] | None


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
        images = [(printable(s.path), s.digest, s.label, s.split) for s in self.data.scenes]
        return Identity(settings=settings, images=images)


def _deciding(recipe: Recipe) -> dict[str, Any]:
    settings = recipe.model_dump(mode="json", exclude={"router", "groups", "init", "cache_gb"})
    return settings | {"weights": recipe.weights and checksum(Path(recipe.weights))}


def read_settings(recipe: RecipeLike, settings: dict[str, Any]) -> Recipe:
    """Return the recipe that `train`'s arguments give."""
    init = settings.get("init")
    return make_recipe(
        recipe, **settings | {"init": init.path if isinstance(init, Classifier) else init}
    )


def make_job(data: PathLike, wanted: Recipe, device: str) -> Job:
    """Check and split the data, and fill in every default."""
    init = open_folder(wanted.init) if wanted.init else None
    init_spec = init.card.spec if init else None
    if init and not wanted.weights:
        wanted = wanted.filled(pretrained=bool(init.card.provenance.get("pretrained")))
    wanted = settle_model(wanted, init_spec)
    prepared = prepare(data, wanted, init.seen() if init else None)
    if init_spec:
        prepared = replace(prepared, classes=_in_earlier_order(prepared.classes, init_spec.classes))
    train = prepared.split(TRAIN)
    size = choose_size(wanted, typical_side(prepared.survey))
    pixels = learn_pixels(
        prepared.survey, train, size, wanted, init_spec.pixels if init_spec else None
    )
    groups = _given_groups(wanted, prepared.classes, init_spec)
    complexity = None
    if wanted.router and not groups:
        complexity = automatic_scores(train, pixels, None, device)
        groups = complexity.groups
    plan = make_plan(wanted, prepared.classes, pixels, len(train), groups, init_spec)
    return Job(plan, prepared, init, complexity)


def plan_training(
    data: PathLike, *, recipe: RecipeLike = None, progress: bool = True, **settings: Any
) -> dict[str, Any]:
    """Say what `train` would do with these arguments, without training or writing anything.

    Returns:
        The `recipe` with its defaults filled in, the `images` in each split, the `schedule` and
        a routed model's `router_schedule`. A schedule is None if nothing is fine-tuned. Otherwise
        it has `steps`, `epochs`, `validations`, and under `learning_rates`, for each peak rate,
        the rate at the last step before each validation.
    """
    with bars.showing(progress):
        job = make_job(data, read_settings(recipe, settings), "cpu")
    plan, images = job.plan, job.data.counts
    return {
        "recipe": plan.recipe.model_dump(mode="json", exclude_none=True),
        "images": images,
        "schedule": _describe_schedule(plan, images[TRAIN]),
        "router_schedule": plan.router and _describe_schedule(plan.router, images[TRAIN]),
    }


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
