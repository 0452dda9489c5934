"""Recipes: every setting of a training run, and reading them from YAML."""

import difflib
import os
import reprlib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import Field, ValidationError, ValidationInfo, field_validator

from sceneadapt.errors import SettingError
from sceneadapt.redaction import redacted
from sceneadapt.spec.inputs import Frozen, Nodata, PathLike

DEFAULT_ACCURACY_DROP = 0.5
DEFAULT_MAX_UNKNOWN = 2.0
DEFAULT_COVER = 10.0
NOTHING_FROZEN = "nothing"
MAX_RECIPE_BYTES = 2**20
_NAMES = ("model", "effort", "optimizer", "schedule", "frozen_to", "precision")
_PATHS = ("init", "weights", "groups")

Positive = Annotated[float, Field(gt=0)]
Count = Annotated[int, Field(gt=0)]
Share = Annotated[float, Field(ge=0)]


class Recipe(Frozen):
    """How to train. `docs/training.md` describes each key; None follows from the data."""

    model: str | None = None
    effort: Literal["quick", "standard", "best"] = "standard"
    seed: int = Field(0, ge=0, lt=2**31)
    init: str | None = None
    keep_heads: bool = False
    pretrained: bool | None = None
    weights: str | None = None
    groups: str | None = None

    bands: tuple[Count, ...] | None = Field(None, min_length=1, max_length=1024)
    nodata: Nodata | None = None
    ground_metres: Positive | None = None
    tile: int | str | None = None
    multilabel: bool | None = None
    cover: float | None = Field(None, gt=0, le=100)
    size: int | None = Field(None, ge=8, le=2048)
    width: float | None = Field(None, gt=0, le=8)
    batch_norm: bool | None = None
    split: tuple[Positive, Positive, Share] = (3, 1, 1)
    folds: int | None = Field(None, ge=1, le=10)

    frozen_to: str | None = None
    views: int | None = Field(None, ge=1, le=8)
    augment: bool = True
    balance: bool = True
    initial_deviation: Positive | None = None
    epochs: Count | None = Field(None, le=10_000)
    steps: Count | None = Field(None, le=100_000_000)
    validate_every: Count | None = None
    keep_best: bool = False
    batch_size: int = Field(32, ge=1, le=65536)
    optimizer: Literal["adamw", "sgd"] = "adamw"
    learning_rate: tuple[Positive, ...] | None = Field(None, min_length=1, max_length=32)
    momentum: float = Field(0.9, ge=0, lt=1)
    weight_decay: Share | None = None
    schedule: Literal["one-cycle", "step", "constant"] = "one-cycle"
    decay_every: Count = 50_000
    label_smoothing: float = Field(0.1, ge=0, lt=1)
    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    cache_gb: Share = 1.5

    max_accuracy_drop: float = Field(DEFAULT_ACCURACY_DROP, ge=0, le=100)
    max_unknown: float = Field(DEFAULT_MAX_UNKNOWN, ge=0, le=100)
    router: "Recipe | None" = None

    @field_validator(*_NAMES, mode="before")
    @classmethod
    def _any_case(cls, value: object) -> object:
        return value.strip().casefold() if isinstance(value, str) else value

    @field_validator("learning_rate", "bands", "split", mode="before")
    @classmethod
    def _one_or_several(cls, value: object, info: ValidationInfo) -> object:
        if isinstance(value, str) and info.field_name != "learning_rate":
            return value.replace(":", ",").replace("/", ",").split(",")
        return [value] if isinstance(value, int | float | str) else value

    @field_validator("ground_metres", mode="before")
    @classmethod
    def _with_or_without_unit(cls, value: object) -> object:
        return value.casefold().removesuffix("m").strip() if isinstance(value, str) else value

    @field_validator(*_PATHS, mode="before")
    @classmethod
    def _absolute(cls, value: object) -> object:
        is_local = value and isinstance(value, str | Path) and "://" not in str(value)
        return os.path.abspath(str(value)) if is_local else value

    def filled(self, **defaults: Any) -> "Recipe":
        """Return this recipe with `defaults` wherever it says None."""
        unset = {key: value for key, value in defaults.items() if getattr(self, key) is None}
        return self.model_copy(update=unset)

    def to_yaml(self) -> str:
        """Return a recipe file that gives this recipe again."""
        settings = self.model_dump(mode="json", exclude_none=True)
        return redacted(yaml.safe_dump(settings, sort_keys=False))


class _Loader(yaml.BaseLoader):
    """Leaves every value as text for the recipe to type, since YAML's own guesses read `3:1:1` as
    a number and `2e-4` as a word, and refuses a key that is given twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        settings: dict[Any, Any] = {}
        for key_node, value_node in node.value:
            if not isinstance(key_node, yaml.ScalarNode):  # Nested aliases can stand for gigabytes.
                raise yaml.YAMLError(f"the key on line {key_node.start_mark.line + 1} is no name")
            key = key_node.value.casefold().replace("-", "_").replace(" ", "_")
            if key in settings:
                raise yaml.YAMLError(f"{key} is given again on line {key_node.start_mark.line + 1}")
            settings[key] = self.construct_object(value_node, deep=True)
        return {key: value for key, value in settings.items() if value not in ("", "~", "null")}


def make_recipe(base: PathLike | Mapping[str, Any] | Recipe | None, **settings: Any) -> Recipe:
    """Return a checked recipe from a file or a mapping, with any `settings` that are not None."""
    where = ""
    if isinstance(base, Recipe):
        base = base.model_dump(exclude_unset=True)
    elif base is not None and not isinstance(base, Mapping):
        where, base = f"{base}: ", _read(Path(base))
    given = {key: value for key, value in settings.items() if value is not None}
    try:
        return Recipe.model_validate({**(base or {}), **given})
    except ValidationError as error:
        problems = [
            ("" if one["loc"][0] in given else where) + _explain(one) for one in error.errors()[:20]
        ]
        raise SettingError("\n".join(problems)) from error


def _read(path: Path) -> dict[str, Any]:
    if not path.is_file() or path.stat().st_size > MAX_RECIPE_BYTES:
        raise SettingError(f"{path} is not a recipe. Give a YAML file of at most 1 MB.")
    try:
        settings = yaml.load(path.read_bytes(), _Loader)
    except (yaml.YAMLError, RecursionError) as error:
        raise SettingError(f"{path} cannot be read as YAML: {error}") from error
    if not isinstance(settings, dict):
        raise SettingError(f"{path} must hold lines of `key: value`, such as `epochs: 10`.")
    for part in (one for one in (settings, settings.get("router")) if isinstance(one, dict)):
        for key in _PATHS:
            if isinstance(part.get(key), str) and "://" not in part[key]:
                part[key] = str(path.parent / Path(part[key].replace("\\", "/")).expanduser())
    return settings


def _explain(problem: Mapping[str, Any]) -> str:
    key = ".".join(str(part) for part in problem["loc"] if isinstance(part, str))
    if problem["type"] != "extra_forbidden":
        return f"{key} is {reprlib.repr(problem['input'])}. {problem['msg']}."
    close = difflib.get_close_matches(str(problem["loc"][-1]), Recipe.model_fields, 1)
    hint = (
        f"Did you mean {close[0]}?" if close else f"The keys are: {', '.join(Recipe.model_fields)}."
    )
    return f"Unknown key {key!r}. {hint}"
