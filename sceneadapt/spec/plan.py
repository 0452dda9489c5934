"""The defaults: from a recipe and a few facts about the data to a complete plan."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from sceneadapt.errors import SettingError
from sceneadapt.spec.catalog import DEFAULT_MODEL, FEW_LABELS_MODEL, entry_named, make_spec
from sceneadapt.spec.inputs import InputSpec
from sceneadapt.spec.model import LEVELS, Spec
from sceneadapt.spec.recipe import NOTHING_FROZEN, Recipe
from sceneadapt.spec.schedule import make_schedule

THINNING_IMAGES = 4000
_FEW_LABELS, _FOLDS = 1000, 4
_FEW_A_CLASS, _FEWEST_TO_TUNE = 20, 10


@dataclass(frozen=True)
class Plan:
    """What training will do.

    Attributes:
        recipe: With every default filled in.
        frozen: The model whose heads are fitted in closed form.
        tuned: The model that is then fine-tuned, or None at `quick`.
        router: The plan for a routed model's router.
        rival: That of another model, which is kept instead if it validates better.
    """

    recipe: Recipe
    frozen: Spec
    tuned: Spec | None
    router: "Plan | None" = None
    rival: "Plan | None" = None

    @property
    def parts(self) -> dict[str, "Plan"]:
        """This plan as `model`, and any `router` and `rival`."""
        parts = {"model": self, "router": self.router, "rival": self.rival}
        return {role: plan for role, plan in parts.items() if plan}


def settle_model(recipe: Recipe, init: Spec | None) -> Recipe:
    """Fill in which network is trained and what it starts from, or say why it cannot be."""
    if init:
        inherited = {
            "model": init.name,
            "width": init.backbone.width,
            "batch_norm": init.backbone.batch_norm,
        }
        recipe = recipe.filled(size=init.input.size, **inherited)
        for key, value in inherited.items():
            if getattr(recipe, key) != value:
                raise SettingError(
                    f"{key} is {getattr(recipe, key)}, but the --init model has {value}. Leave it "
                    "out."
                )
    recipe = recipe.filled(model=DEFAULT_MODEL, width=1.0)
    entry = entry_named(str(recipe.model))
    recipe = recipe.filled(batch_norm=entry.batch_norm)
    fits = bool(entry.pretrained) and recipe.width == 1 and recipe.batch_norm == entry.batch_norm
    if (recipe.pretrained or recipe.weights) and not fits:
        raise SettingError(
            f"There are no pretrained weights for {recipe.model} at width {recipe.width:g} with "
            f"batch_norm {recipe.batch_norm}. Train it from scratch, with `pretrained: false`."
        )
    if recipe.pretrained is None and entry.pretrained and not fits and not init:
        raise SettingError(
            f"The pretrained weights of {recipe.model} do not fit another width or batch_norm. "
            "To train from random weights, say so with `pretrained: false` or --no-pretrained."
        )
    if recipe.keep_heads and not (init and recipe.effort == "quick"):
        raise SettingError("keep_heads only calibrates a model. Give --init and --effort quick.")
    if recipe.groups and not entry.router:
        raise SettingError(f"--groups is for models with a router, and {recipe.model} has none.")
    recipe = recipe.filled(pretrained=fits)
    if not entry.router:
        return recipe.model_copy(update={"router": None})
    router = recipe.router or Recipe()
    shared = {
        key: getattr(recipe, key)
        for key in ("effort", "seed", "precision", "cache_gb")
        if key not in router.model_fields_set
    }
    router = router.model_copy(update=shared)
    if init and init.router:
        router = settle_model(router.filled(init=recipe.init), init.router)
    else:
        router = settle_model(router.filled(model=entry.router), None)
    if len(entry_named(str(router.model)).exits) > 1:
        raise SettingError(f"router.model is {router.model}, but a router must have one exit.")
    return recipe.model_copy(update={"router": router})


def choose_folds(recipe: Recipe, labels: int) -> int:
    """Return the folds to cross-validate in, or 1 to calibrate on the validation split.

    A few labels are too precious to set aside, and too few to vouch for an early exit unless each
    of them is used. Only a pretrained chain of scales is cheap enough to fit several times over.
    """
    entry = entry_named(recipe.model or DEFAULT_MODEL)
    if (recipe.folds or 1) > 1 and (entry.router or recipe.keep_best):
        raise SettingError("folds cannot be above 1 for a routed model, or with keep_best.")
    cheap = recipe.pretrained and entry.shared_to and recipe.frozen_to != NOTHING_FROZEN
    return recipe.folds or (
        _FOLDS if cheap and labels < _FEW_LABELS and not recipe.keep_best else 1
    )


def choose_size(recipe: Recipe, side: int) -> int:
    """Return the input size for images whose typical side is `side`.

    Images keep their own size where they can. Pretrained filters do best from about 128 px, and
    gain even from a small chip enlarged fourfold. Past 192 px more pixels cost more than they give,
    unless accuracy is all that counts.
    """
    if recipe.size:
        return recipe.size
    entry = entry_named(str(recipe.model))
    if recipe.pretrained and entry.exits[0][1] == "vgg":
        return 224  # The only size that its pretrained dense layers fit.
    smallest, largest, factor = (224, 256, 8) if recipe.effort == "best" else (128, 192, 4)
    smallest = min(smallest, max(entry.smallest, factor * side))
    if not recipe.pretrained:
        smallest = entry.smallest
    return min(max(side, smallest), largest)


def make_plan(
    recipe: Recipe,
    classes: Sequence[str],
    input_spec: InputSpec,
    images: int,
    groups: Mapping[str, Sequence[str]] | None = None,
    init: Spec | None = None,
) -> Plan:
    """Complete a recipe that `settle_model` has been through, for `images` training images."""
    entry = entry_named(str(recipe.model))
    router = None
    if recipe.router and entry.router:
        router = make_plan(recipe.router, LEVELS, input_spec, images, None, init and init.router)
    spec = make_spec(
        str(recipe.model),
        classes,
        input_spec,
        groups=groups,
        width=recipe.width or 1,
        batch_norm=recipe.batch_norm,
        router=router.frozen if router else None,
        multilabel=bool(recipe.multilabel),
    )
    if router and spec.router:
        router = Plan(router.recipe, spec.router, router.tuned and spec.router)
    recipe = _with_schedule(recipe.filled(size=input_spec.size), images)
    recipe = recipe.model_copy(update={"router": router and router.recipe})
    make_schedule(recipe, images)  # Refuses one that is too long, before any work.
    frozen = tuned = spec
    if spec.shared_to:
        frozen, tuned, recipe = _divide_stages(
            _thin_glances(spec, images >= THINNING_IMAGES and recipe.effort != "best", init),
            recipe,
            init,
        )
    return Plan(recipe, frozen, None if recipe.effort == "quick" else tuned, router)


def with_rival(plan: Plan, images: int) -> Plan:
    """Let stronger frozen features compete where `best` has too few labels to fine-tune well."""
    recipe, spec = plan.recipe, plan.frozen
    free = (
        recipe.model == DEFAULT_MODEL and recipe.pretrained and not (recipe.init or recipe.weights)
    )
    if not (free and recipe.effort == "best" and images < _FEW_A_CLASS * len(spec.classes)):
        return plan
    other = {"model": FEW_LABELS_MODEL, "effort": "quick", "frozen_to": None, "views": 4}
    size = min(max(spec.input.size, entry_named(FEW_LABELS_MODEL).smallest), 224)
    input_spec = spec.input.model_copy(update={"size": size})
    rival = make_plan(recipe.model_copy(update=other), spec.classes, input_spec, images)
    tuned = plan.tuned if images >= _FEWEST_TO_TUNE * len(spec.classes) else None
    return replace(plan, tuned=tuned, rival=rival)


def _has_own_stages(spec: Spec) -> bool:
    """Whether each exit has been fine-tuned on its own copy of the later stages."""
    return spec.shared_to != entry_named(spec.name).quick_stage


def _thin_glances(spec: Spec, wanted: bool, init: Spec | None) -> Spec:
    """Narrow the early exits' own stages. It takes thousands of images to recover from that."""
    shares = [0.6 if wanted else 1.0] * (len(spec.exits) - 1) + [1.0]
    if init and _has_own_stages(init):
        earlier = {exit.name: exit.expansion for exit in init.exits}
        shares = [earlier[name] for name in spec.exit_names]
    exits = [
        exit.model_copy(update={"expansion": share})
        for exit, share in zip(spec.exits, shares, strict=True)
    ]
    return spec.model_copy(update={"exits": tuple(exits)})


def _divide_stages(spec: Spec, recipe: Recipe, init: Spec | None) -> tuple[Spec, Spec, Recipe]:
    """Return the frozen and the fine-tuned form of a model with exits at several scales.

    Filters and BatchNorm statistics that suit one scale do not suit another, so each exit gets its
    own copy of the stages that are fine-tuned.
    """
    quick_stage = entry_named(spec.name).quick_stage
    scratch = recipe.frozen_to == NOTHING_FROZEN
    shared_to = "stage1" if scratch else str(recipe.frozen_to)
    if not "stage1" <= shared_to <= str(quick_stage) or len(shared_to) != len("stage1"):
        raise SettingError(
            f"frozen_to is {shared_to!r}. Give {NOTHING_FROZEN}, or stage1 to {quick_stage}."
        )
    if init and _has_own_stages(init):
        # Stages that the earlier model's exits had to themselves stay their own.
        frozen = spec.model_copy(update={"shared_to": init.shared_to})
        shared_to = min(shared_to, str(init.shared_to))
        recipe = recipe if scratch else recipe.model_copy(update={"frozen_to": shared_to})
    else:
        exits = tuple(exit.model_copy(update={"stage": quick_stage}) for exit in spec.exits)
        frozen = spec.model_copy(update={"exits": exits, "shared_to": quick_stage})
    return frozen, spec.model_copy(update={"shared_to": shared_to}), recipe


def _with_schedule(recipe: Recipe, images: int) -> Recipe:
    entry = entry_named(str(recipe.model))
    best = recipe.effort == "best"
    if recipe.pretrained and entry.frozen_to:
        recipe = recipe.filled(frozen_to=entry.frozen_to[best])
        epochs, least_images = (8, 16_000) if best else (5, 6_000)
        rate = entry.rate
    else:
        epochs, least_images = (60, 60_000) if best else (20, 10_000)
        rate = 2e-3 if recipe.batch_norm else 3e-4
    # Small sets get more passes and more views, since both are cheap there and matter more.
    views = 8 if best else 4 if images <= 2_000 else 2 if images <= 20_000 else 1
    sgd = recipe.optimizer == "sgd"
    if not recipe.steps:
        recipe = recipe.filled(
            epochs=min(max(epochs, math.ceil(least_images / images)), 4 * epochs)
        )
    return recipe.filled(
        frozen_to=NOTHING_FROZEN,
        views=views if recipe.augment and recipe.pretrained else 1,
        learning_rate=(1e-2 if sgd else rate,),
        weight_decay=5e-4 if sgd else 0.1,
    )
