"""Choosing the scenes that give an honest score, and scoring a model on them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from sceneadapt.core import progress
from sceneadapt.core.pixels import Reading
from sceneadapt.core.predictions import joined
from sceneadapt.data.scenes import SPLITS, TEST, TRAIN, VALIDATION, Scene, class_key, split_named
from sceneadapt.data.survey import survey
from sceneadapt.errors import DataError, SettingError, listed, require_no_problems
from sceneadapt.evaluation.metrics import Evaluation
from sceneadapt.inference.predictor import Predictor

ALL = "all"


def class_indices(scenes: Sequence[Scene], classes: Sequence[str]) -> np.ndarray:
    """Return each scene's place in a model's classes, matching by name, as int `[scenes]`."""
    places = {class_key(name): index for index, name in enumerate(classes)}
    by_label = {label: places.get(class_key(label), -1) for label in {s.label for s in scenes}}
    if unknown := sorted(label for label, index in by_label.items() if index < 0):
        raise DataError(
            f"The model does not know the classes {listed(unknown)}. It knows "
            f"{listed(classes, 60)}. Rename or remove them, or train on them with --init."
        )
    return np.array([by_label[scene.label] for scene in scenes], int)


def choose_scenes(
    scenes: Sequence[Scene], split: str, seen: Mapping[str, set[int]]
) -> tuple[list[Scene], str, int]:
    """Return a split's scenes, its name, and how many were left out of it as already learned.

    Images are known by their pixels, so the run's own split is found again however the files have
    been moved or renamed.

    Args:
        scenes: The data set.
        split: The user's spelling of a split, or `all`.
        seen: The digests of each split of the run that trained the model.
    """
    name = ALL if split.casefold() == ALL else split_named(split)
    if name is None:
        raise SettingError(f"Unknown split {split!r}. Choose one of: {listed([*SPLITS, ALL])}.")
    given = {scene.split for scene in scenes}
    if name in given:
        scenes = [scene for scene in scenes if scene.split == name]
    elif name == TEST and "" not in given:
        raise DataError(
            f"This data has no test split, only {listed(sorted(given))}. Choose one with --split."
        )
    if name == ALL or name in given - {TEST}:
        return list(scenes), name, 0  # Nothing is left out, so no image need be decoded twice.
    found = survey(scenes)
    found.require_readable()
    if name == TEST:
        learned = seen[TRAIN] | seen[VALIDATION]
        # A new tile of a scene that the model learned from is no fair test either.
        spoiled = {s.group for s in found.scenes if s.digest in learned and not s.blank} - {""}
        chosen = [s for s in found.scenes if s.digest not in learned and s.group not in spoiled]
    else:
        chosen = [scene for scene in found.scenes if scene.digest in seen[name]]
    if not chosen:
        raise DataError(
            f"None of these images can serve as this model's {name} split. Give images that it "
            "has not learned from, or pass --split all to score every image regardless."
        )
    return chosen, name, len(scenes) - len(chosen) if name == TEST else 0


def score(
    predictor: Predictor, scenes: Sequence[Scene], reading: Reading, split: str, left_out: int = 0
) -> Evaluation:
    """Predict the scenes and compare the answers with their labels."""
    spec = predictor.spec
    truth = class_indices(scenes, spec.classes)
    paths = [scene.path for scene in scenes]

    parts = progress.counted("Evaluating", len(paths), predictor.stream(paths, reading))
    predictions = joined(list(parts))
    require_no_problems(list(predictions.failures.values()))
    evaluation = Evaluation(predictions, truth, split, left_out)
    if not spec.router:
        return evaluation
    homes = np.array(spec.homes)[truth]
    astray = np.flatnonzero(predictions.exit_indices != homes)
    told = joined(list(predictor.stream([paths[row] for row in astray], reading, homes[astray])))
    right = evaluation.right
    right[astray] = told.label_indices == truth[astray]
    return replace(evaluation, router_accuracy=1 - len(astray) / len(paths), told_right=right)
