"""Pieces for the user's own Keras code: `build_model` and `dataset`."""

import json
from collections.abc import Iterable, Mapping, Sequence
from importlib import resources
from typing import TYPE_CHECKING, Any

from sceneadapt import progress as bars
from sceneadapt.data.preparation import prepare
from sceneadapt.data.scenes import SPLITS, split_named
from sceneadapt.data.sources import list_scenes
from sceneadapt.errors import SettingError, require_choice
from sceneadapt.inference.classifier import Classifier
from sceneadapt.spec.arguments import checked
from sceneadapt.spec.catalog import MODELS, entry_named, make_spec
from sceneadapt.spec.inputs import InputSpec, PathLike, Reading
from sceneadapt.spec.plan import settle_model
from sceneadapt.spec.recipe import make_recipe
from sceneadapt.storage.hub import fetch_weights

if TYPE_CHECKING:
    import keras
    import tensorflow as tf


def list_models() -> dict[str, dict[str, Any]]:
    """Return each model's `description`, `parameters`, `multiply_adds` and `pretrained` weights.

    The counts are for 224 px and 45 classes (6, 9 and 7 for VGG-16*), and leave out a router.

    Example:
        >>> sceneadapt.list_models()["adaptive"]["parameters"]
    """
    costs = json.loads(resources.files("sceneadapt.spec").joinpath("costs.json").read_text())
    return {
        name: {
            "description": MODELS[name].description,
            **counts,
            "pretrained": (record := MODELS[name].pretrained) and record.repository,
        }
        for name, counts in costs.items()
    }


@checked
def build_model(
    name: str,
    classes: int | Sequence[str] | Mapping[str, Sequence[str]],
    *,
    size: int = 224,
    pretrained: bool = False,
    weights: PathLike | None = None,
    width: float = 1.0,
    batch_norm: bool | None = None,
) -> "keras.Model":
    """Return an uncompiled `keras.Model` from RGB pixels, 0 to 255, to probabilities.

    A model with several exits returns a dict by their names.

    Args:
        name: As `sceneadapt models` lists it.
        classes: A count, the names, or for a routed model the names at each level.
        size: The side of the input in pixels.
        pretrained: Load ImageNet weights into the backbone.
        weights: A local copy of those weights, to use in place of the hub's.
        width: Multiplies every channel count.
        batch_norm: None for the model's published form.

    Example:
        >>> model = sceneadapt.build_model("resnet18", classes=10, size=128, pretrained=True)
    """
    settings = {"size": size, "width": width, "batch_norm": batch_norm, "weights": weights}
    recipe = make_recipe(None, model=name, pretrained=pretrained or bool(weights), **settings)
    recipe = settle_model(recipe, None)
    groups = classes if isinstance(classes, Mapping) else None
    if isinstance(classes, Mapping):
        names = [one for group in classes.values() for one in group]
    else:
        names = list(map(str, classes if isinstance(classes, Iterable) else range(classes)))
    if isinstance(classes, str) or len(set(names)) < max(2, len(names)):
        raise SettingError(f"classes is {classes!r}. Give two or more, each named once.")
    spec = make_spec(
        str(recipe.model),
        names,
        InputSpec(size=size),
        groups=groups,
        width=width,
        batch_norm=batch_norm,
    )
    record = entry_named(spec.name).pretrained
    published = fetch_weights(record, weights) if record and recipe.pretrained else {}

    from sceneadapt.training.initial_weights import start_network

    model = start_network(spec, recipe, published, {}).model
    if not isinstance(classes, Iterable):
        model.numbered = True  # Its classes are only numbers, so `dataset` takes the data's.
    return model


@checked
def dataset(
    data: PathLike,
    model: "keras.Model | Classifier",
    *,
    split: str = "train",
    batch_size: int = 32,
    seed: int = 0,
    bands: Sequence[int] | None = None,
    value_range: tuple[float, float] | None = None,
) -> "tf.data.Dataset":
    """Return `(pixels, targets, weights)` batches that suit `model.fit` and `model.evaluate`.

    Pixels are float32 at the model's size. Targets are class indices, in a dict by exit if the
    model has several; a weight is zero where an exit does not know an image's class. The `train`
    split is shuffled, flipped and turned. Data without splits is divided as `train` would divide
    it with this seed. `bands` and `value_range` are as for `predict`.

    Example:
        >>> model.fit(sceneadapt.dataset("scenes/", model, split="train"), epochs=5)
    """
    name = split_named(split) or split
    require_choice("split", name, SPLITS)
    recipe = make_recipe(None, seed=seed, batch_size=batch_size)
    with bars.showing(False):
        prepared = prepare(list_scenes(data), recipe)

    from sceneadapt.training.keras_dataset import scene_batches

    keras_model = model.model if isinstance(model, Classifier) else model
    return scene_batches(prepared, keras_model, name, batch_size, seed, Reading.of(locals()))
