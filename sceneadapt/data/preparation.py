"""Getting a data set ready to train on: every check, and the split."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sceneadapt.core import progress
from sceneadapt.core.outputs import PathLike
from sceneadapt.data.scenes import SPLITS, TRAIN, Scene, class_names
from sceneadapt.data.sources import list_scenes
from sceneadapt.data.splits import complete_splits, require_trainable
from sceneadapt.data.survey import Survey, survey
from sceneadapt.errors import DataError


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


def prepare(
    data: PathLike,
    shares: Sequence[float],
    seed: int,
    earlier: Mapping[str, set[int]] | None = None,
) -> Prepared:
    """List, check and split a data set, or say all that is wrong with its files."""
    scenes = list_scenes(data)
    classes = class_names(scenes)
    if len(classes) < 2:
        raise DataError(f"{data} has only one class, {classes[0]!r}. Training needs at least two.")
    found = survey(scenes)
    found.require_readable()
    scenes = complete_splits(found.scenes, shares, seed, earlier)
    require_trainable(scenes)
    if leaked := sum(
        TRAIN in (splits := {scene.split for scene in copies}) and len(splits) > 1
        for copies in duplicates(scenes)
    ):
        progress.remark(
            f"{leaked} training images have copies in validation or test. "
            "`sceneadapt data` lists them, and `evaluate` leaves them out."
        )
    # In order of content, so that moving or renaming the files changes no result.
    return Prepared(sorted(scenes, key=lambda scene: (scene.digest, scene.label)), classes, found)


def duplicates(scenes: Sequence[Scene]) -> list[list[Scene]]:
    """Return each set of surveyed scenes that have the same pixels."""
    by_digest = defaultdict(list)
    for scene in scenes:
        by_digest[scene.digest].append(scene)
    return [copies for copies in by_digest.values() if len(copies) > 1]
