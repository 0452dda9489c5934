"""Getting a data set ready to train on: every check, and the split."""

from collections.abc import Sequence
from dataclasses import dataclass

from sceneadapt import progress
from sceneadapt.data.copies import SplitRecord, number_copies, recorded_splits, sets_of_copies
from sceneadapt.data.scenes import BUFFER, SPLITS, TRAIN, Scene, class_names
from sceneadapt.data.sources import list_scenes
from sceneadapt.data.splits import complete_splits, require_trainable
from sceneadapt.data.survey import Survey, survey
from sceneadapt.errors import DataError, listed, warn
from sceneadapt.spec.inputs import PathLike
from sceneadapt.spec.recipe import Recipe


@dataclass(frozen=True)
class Prepared:
    """Readable scenes that each have a split, their classes, and what their files hold."""

    scenes: list[Scene]
    classes: tuple[str, ...]
    survey: Survey

    @property
    def counts(self) -> dict[str, int]:
        """How many scenes each split has."""
        return {name: len(self.split(name)) for name in SPLITS}

    def split(self, name: str) -> list[Scene]:
        """Return the scenes of one split."""
        return [scene for scene in self.scenes if scene.split == name]


def prepare(data: PathLike, recipe: Recipe, earlier: SplitRecord | None = None) -> Prepared:
    """List, check and split a data set, or say all that is wrong with its files."""
    scenes = list_scenes(data)
    classes = class_names(scenes)
    if len(classes) < 2:
        raise DataError(f"{data} has only one class, {classes[0]!r}. Training needs at least two.")
    found = survey(scenes, recipe.nodata).require_readable()
    if emptied := set(classes) - set(class_names(found.scenes)):
        raise DataError(
            f"No image of {listed(sorted(emptied))} has any data. Remove the class or, if flat "
            "black or white is a measurement here, pass --nodata none."
        )
    copies = number_copies(found.scenes)
    before = recorded_splits(found.scenes, earlier) if earlier else None
    scenes = complete_splits(found.scenes, copies, recipe.split, recipe.seed, before)
    require_trainable(scenes)
    _name_copies(sets_of_copies(scenes, copies))
    if buffer := sum(scene.split == BUFFER for scene in scenes):
        progress.remark(f"Leaving out {buffer:,} scenes that overlap another split on the ground")
    # In order of content, so that moving or renaming the files changes no result.
    return Prepared(sorted(scenes, key=lambda scene: (scene.digest, scene.label)), classes, found)


def _name_copies(sets: Sequence[Sequence[Scene]]) -> None:
    if clashes := [copies for copies in sets if len({scene.label for scene in copies}) > 1]:
        named = (
            " = ".join(f"{s.path} ({s.label})" for s in {s.label: s for s in copies}.values())
            for copies in clashes
        )
        warn(
            f"{len(clashes):,} images are in more than one class: {listed(named, 5)}. Keep one "
            "label for each. `sceneadapt data` lists them all."
        )
    splits = ({scene.split for scene in copies} - {BUFFER} for copies in sets)
    if leaked := sum(TRAIN in one and len(one) > 1 for one in splits):
        warn(
            f"{leaked:,} training images have copies in validation or test. "
            "`sceneadapt data` lists them, and `evaluate` leaves them out."
        )
