"""Looking at data sets and making new ones of them: `describe_data` and `make_manifest`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from sceneadapt import progress as bars
from sceneadapt.data.copies import number_copies
from sceneadapt.data.description import Description, describe
from sceneadapt.data.folders import Walk
from sceneadapt.data.manifests import manifest_rows
from sceneadapt.data.scenes import Scene, class_names
from sceneadapt.data.sources import list_scenes
from sceneadapt.data.splits import complete_splits
from sceneadapt.data.survey import survey
from sceneadapt.errors import DataError, SettingError
from sceneadapt.geo.sources import Labelled, list_labelled
from sceneadapt.spec.arguments import checked
from sceneadapt.spec.inputs import PathLike, Rasters
from sceneadapt.spec.recipe import make_recipe
from sceneadapt.storage.outputs import require_free, write_csv
from sceneadapt.task.targets import class_key, require_one_label


@checked
def describe_data(
    data: Labelled,
    *,
    imagery: Rasters | None = None,
    label_column: str | None = None,
    tile: int | str | None = None,
    multilabel: bool | None = None,
    examples: PathLike | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Description:
    """Return a data set's classes, counts, sizes, bands, unreadable files and duplicates.

    `examples` is a PNG file in which to draw a few scenes of each class, and `overwrite` lets it
    replace one. `train` describes the other options.

    Example:
        >>> sceneadapt.describe_data("scenes/").classes
    """
    options = locals()
    with bars.showing(progress):
        scenes = list_labelled(data, options, walk=(walk := Walk()))
        if examples is not None:
            if Path(examples).suffix.casefold() != ".png":
                raise SettingError(f"--examples is {examples}. End its name with .png.")
            require_free(Path(examples), overwrite, (f for scene in scenes for f in scene.files))
        found = survey(scenes)
    if not found.scenes:
        found.require_readable()
    if examples is not None:
        from sceneadapt.reports.examples import draw_examples

        draw_examples(Path(examples), found.scenes)
    return describe(found, walk.passed_over)


@checked
def make_manifest(
    data: PathLike,
    out: PathLike,
    *,
    classes: Sequence[str] | None = None,
    per_class: int | None = None,
    split: tuple[float, float, float] | str = (3, 1, 1),
    seed: int = 0,
    progress: bool = True,
) -> int:
    """Write a manifest of some of a data set's scenes, split anew, and return how many it lists.

    Args:
        data: Labelled scenes.
        out: A new CSV file.
        classes: The classes to keep, matched by name. None keeps all.
        per_class: The most images to take of each.
        split: The weights of train, validation and test.
        seed: Decides the choice and the split.
        progress: Show a bar on standard error.

    Example:
        >>> sceneadapt.make_manifest("scenes/", "few.csv", per_class=20)
    """
    recipe = make_recipe(None, split=split, seed=seed)
    if per_class is not None and per_class < 1:
        raise SettingError(f"per_class is {per_class}. Give 1 or more.")
    require_free(Path(out), overwrite=False)
    require_one_label(scenes := list_scenes(data), "make_manifest")
    by_class: dict[str, list[Scene]] = {}
    for scene in scenes:
        by_class.setdefault(class_key(scene.label), []).append(replace(scene, split=""))
    random = np.random.default_rng(recipe.seed)
    chosen: list[Scene] = []
    for name in classes or class_names(scenes):
        if not (members := by_class.get(class_key(name))):
            raise DataError(f"{data} has no class {name!r}. Check that it is the right data set.")
        chosen += [members[row] for row in sorted(random.permutation(len(members))[:per_class])]
    with bars.showing(progress):
        found = survey(chosen)
    found.require_readable()
    divided = complete_splits(found.scenes, number_copies(found.scenes), recipe.split, recipe.seed)
    write_csv(Path(out), rows := manifest_rows(divided))
    return len(rows) - 1
