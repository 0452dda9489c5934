"""Getting a data set ready to train on: every check, and the split."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sceneadapt import progress
from sceneadapt.data.copies import SplitRecord, number_copies, recorded_splits, sets_of_copies
from sceneadapt.data.scenes import BUFFER, NO_FOLD, SPLITS, TRAIN, VALIDATION, Scene, class_names
from sceneadapt.data.splits import complete_splits, deal_folds, require_trainable
from sceneadapt.data.survey import Survey, survey
from sceneadapt.errors import DataError, listed, warn
from sceneadapt.spec.plan import choose_folds
from sceneadapt.spec.recipe import Recipe
from sceneadapt.task import Task, task_for

_FEWEST_HELD_OUT = 20


@dataclass(frozen=True)
class Prepared:
    """Readable scenes that each have a split, their classes, and what their files hold.

    With more `folds` than one, the training and validation splits are pooled and cross-validated.
    """

    scenes: list[Scene]
    classes: tuple[str, ...]
    survey: Survey
    folds: int

    @property
    def task(self) -> Task:
        """The task that the labels pose."""
        return task_for(self.scenes, self.classes)

    @property
    def counts(self) -> dict[str, int]:
        """How many scenes each split has."""
        return {name: len(self.split(name)) for name in SPLITS}

    @property
    def learned(self) -> list[Scene]:
        """The scenes that the model learns from."""
        splits = (TRAIN, VALIDATION) if self.folds > 1 else (TRAIN,)
        return [scene for scene in self.scenes if scene.split in splits]

    @property
    def held_out(self) -> list[Scene]:
        """The scenes that it is calibrated on, fold by fold."""
        return sorted((s for s in self.scenes if s.fold != NO_FOLD), key=lambda s: s.fold)

    def split(self, name: str) -> list[Scene]:
        """Return the scenes of one split."""
        return [scene for scene in self.scenes if scene.split == name]


def prepare(
    scenes: Sequence[Scene], recipe: Recipe, earlier: SplitRecord | None = None
) -> Prepared:
    """Check and split a data set, or say all that is wrong with its files."""
    classes = class_names(scenes)
    if len(classes) < 2:
        what = f"only one class, {classes[0]!r}" if classes else "no class"
        raise DataError(f"The data has {what}. Training needs at least two.")
    found = survey(scenes, recipe.nodata).require_readable()
    if scenes[0].window:  # A shape on a gap is no fault of the user's, whatever its class.
        classes = class_names(found.scenes)
    if emptied := set(classes) - set(class_names(found.scenes)):
        raise DataError(
            f"No image of {listed(sorted(emptied))} has any data. Remove the class or, if flat "
            "black or white is a measurement here, pass --nodata none."
        )
    copies = number_copies(found.scenes)
    before = recorded_splits(found.scenes, earlier) if earlier else None
    scenes = list(found.scenes)
    # The first source is split alone, so that adding labels moves none of its test images.
    for rows in dict.fromkeys(
        tuple(i for i, s in enumerate(scenes) if added or not s.added) for added in (False, True)
    ):
        some, numbers = [scenes[i] for i in rows], [copies[i] for i in rows]
        earlier_splits = before and [before[i] for i in rows]
        dealt = complete_splits(some, numbers, recipe.split, recipe.seed, earlier_splits)
        for i, scene in zip(rows, dealt, strict=True):
            scenes[i] = scene
    labelled = [i for i, scene in enumerate(scenes) if scene.split in (TRAIN, VALIDATION)]
    # A model that was itself cross-validated leaves only the new labels to calibrate on.
    all_learned = earlier and before and not len(earlier[VALIDATION])
    known = sum(before[i] == TRAIN for i in labelled) if before and all_learned else 0
    count = choose_folds(recipe, len(labelled) - known)
    folds = [0 if scenes[i].split == VALIDATION else NO_FOLD for i in labelled]
    if count > 1:
        pooled, pooled_copies = [scenes[i] for i in labelled], [copies[i] for i in labelled]
        free = _never_learned([before[i] for i in labelled] if before else [""] * len(labelled))
        folds = deal_folds(pooled, pooled_copies, free, count, recipe.seed)
    for i, fold in zip(labelled, folds, strict=True):
        scenes[i] = scenes[i] if fold == NO_FOLD else replace(scenes[i], fold=fold)
    require_trainable(scenes)
    _name_copies(sets_of_copies(scenes, copies))
    if buffer := sum(scene.split == BUFFER for scene in scenes):
        progress.remark(f"Leaving out {buffer:,} scenes that overlap another split on the ground")
    # In order of content, so that moving or renaming the files changes no result.
    scenes.sort(key=lambda scene: (scene.reading_order, scene.digest, scene.label))
    return Prepared(scenes, classes, found, count)


def _never_learned(earlier_splits: Sequence[str]) -> list[bool]:
    """Return which scenes may be held out: an `--init` model would flatter those that it knows."""
    free = [split != TRAIN for split in earlier_splits]
    if sum(free) >= min(_FEWEST_HELD_OUT, len(free) / 5):
        return free
    warn(
        "The --init model has learned from nearly all of these images, so the new model will be "
        "surer than it should be. Leave out --init, or add images."
    )
    return [True] * len(free)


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
