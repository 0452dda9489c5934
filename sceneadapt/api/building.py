"""Pieces for the user's own Keras code: `build_model`, `dataset` and `adopt`."""

import json
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sceneadapt import progress as bars
from sceneadapt.api.training import train
from sceneadapt.data.copies import record_splits
from sceneadapt.data.label_lists import AS_FOUND, Expected
from sceneadapt.data.preparation import prepare
from sceneadapt.data.scenes import SPLITS, class_names, split_named
from sceneadapt.data.sources import list_scenes
from sceneadapt.errors import DataError, SettingError, require_choice
from sceneadapt.inference.classifier import Classifier
from sceneadapt.spec.arguments import checked
from sceneadapt.spec.catalog import MODELS, entry_named, make_spec
from sceneadapt.spec.inputs import InputSpec, PathLike, Reading
from sceneadapt.spec.model import Spec
from sceneadapt.spec.plan import settle_model
from sceneadapt.spec.recipe import make_recipe
from sceneadapt.storage.hub import fetch_weights
from sceneadapt.storage.model_folder import Card, finish_folder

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
    multilabel: bool = False,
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
        multilabel: Give each class a probability of its own, for images of several labels.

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
        multilabel=multilabel,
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

    Pixels are float32 at the model's size. Targets are class indices, or rows of 0 and 1 for
    several labels, in a dict by exit if the model has several. A weight is zero where an exit does
    not know an image's class. The `train` split is shuffled, flipped and turned. Data without
    splits is divided as `train` would divide it with this seed.
    `bands` and `value_range` are as for `predict`.

    Example:
        >>> model.fit(sceneadapt.dataset("scenes/", model, split="train"), epochs=5)
    """
    name = split_named(split) or split
    require_choice("split", name, SPLITS)
    recipe = make_recipe(None, seed=seed, batch_size=batch_size)
    spec = getattr(model, "spec", None)
    with bars.showing(False):
        prepared = prepare(list_scenes(data, None, Expected.by(spec) if spec else AS_FOUND), recipe)

    from sceneadapt.training.keras_dataset import scene_batches

    keras_model = model.model if isinstance(model, Classifier) else model
    return scene_batches(prepared, keras_model, name, batch_size, seed, Reading.of(locals()))


@checked
def adopt(
    model: "keras.Model",
    data: PathLike,
    out: PathLike,
    *,
    seed: int = 0,
    bands: Sequence[int] | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Classifier:
    """Make a classifier, which every verb takes, of a model from `build_model` and your own `fit`.

    Its features stay as they are. Its confidence, early exits and novelty are calibrated on the
    validation split, and only an adaptive model's last layers are fitted again.

    Args:
        model: The trained model.
        data: What `dataset` was given.
        out: The run folder to make.
        seed: What `dataset` was given, so that the splits are the same.
        bands: Likewise. The images must have 8 bits a band.
        overwrite: Replace another run in `out`.
        progress: Show bars on standard error.

    Example:
        >>> classifier = sceneadapt.adopt(model, "scenes/", out="runs/own")
    """
    spec = getattr(model, "spec", None)
    if not isinstance(spec, Spec) or spec.router:
        raise SettingError(
            "adopt takes the model that `build_model` returned, unless that is a routed one. For "
            "one that was saved, build it again and call its `load_weights`."
        )
    if getattr(model, "numbered", False):
        if len(classes := class_names(list_scenes(data, None, Expected.by(spec)))) != len(
            spec.classes
        ):
            raise DataError(
                f"The model has {len(spec.classes)} classes, and {data} {len(classes)}."
            )
        exits = tuple(exit.model_copy(update={"classes": classes}) for exit in spec.exits)
        spec = spec.model_copy(update={"classes": classes, "exits": exits})

    from sceneadapt.models.saving import write_weights

    with tempfile.TemporaryDirectory() as scratch:
        write_weights(start := Path(scratch), model.layers)
        finish_folder(start, Card(spec=spec), record_splits([], False, None))
        only_calibrate = {"effort": "quick", "keep_heads": True, "folds": 1, "bands": bands}
        return train(
            data,
            out,
            init=start,
            recipe=only_calibrate,
            seed=seed,
            overwrite=overwrite,
            progress=progress,
        )
