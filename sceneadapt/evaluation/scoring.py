"""Choosing the scenes that give an honest score, and scoring a model on them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from sceneadapt import progress
from sceneadapt.data.copies import SplitRecord, recorded_splits
from sceneadapt.data.reader import read_batch
from sceneadapt.data.scenes import SPLITS, TEST, TRAIN, VALIDATION, Scene, class_names, split_named
from sceneadapt.data.survey import survey
from sceneadapt.errors import DataError, SettingError, listed, require_no_problems, warn
from sceneadapt.inference.classifier import Classifier
from sceneadapt.inference.predictor import chunk_size, collect, remark_unknown
from sceneadapt.parallel import chunked
from sceneadapt.policy.chain import replay
from sceneadapt.policy.stopping import Policy
from sceneadapt.spec.inputs import Nodata, Reading
from sceneadapt.spec.predictions import EMPTY, UNKNOWN, Predictions, joined
from sceneadapt.task.metrics import Evaluation
from sceneadapt.task.targets import class_key, class_places, require_one_label

ALL = "all"


def choose_scenes(
    scenes: Sequence[Scene], split: str, seen: SplitRecord, nodata: Nodata | None
) -> tuple[list[Scene], str, int]:
    """Return a split's scenes, its name, and how many were left out of it as already learned.

    Images are known by their pixels, so the run's own split is found again however the files have
    been moved or renamed.

    Args:
        scenes: The data set.
        split: The user's spelling of a split, or `all`.
        seen: The images of the run that trained the model.
        nodata: The option of that name.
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
    # A cross-validated model has learned from its validation split too.
    unseen = name == TEST or (name == VALIDATION and not len(seen[VALIDATION]))
    if name == ALL or (name in given and not unseen):
        return list(scenes), name, 0  # Nothing is left out, so no image need be decoded twice.
    scenes = survey(scenes, nodata).require_readable().scenes
    before = list(zip(scenes, recorded_splits(scenes, seen), strict=True))
    if name == TEST or name in given:
        # A new tile of a scene that the model learned from is no fair test either.
        spoiled = {s.group for s, was in before if was in (TRAIN, VALIDATION) and not s.blank} - {
            ""
        }
        chosen = [s for s, was in before if was in ("", TEST) and s.group not in spoiled]
    else:
        chosen = [scene for scene, was in before if was == name]
    if not chosen and unseen and name == VALIDATION:
        raise DataError(
            "This model was cross-validated and then learned from its validation split too. Its "
            "run's report.html has the cross-validated scores. Use the test split here."
        )
    if not chosen:
        raise DataError(
            f"None of these images can serve as this model's {name} split. Give images that it "
            "has not learned from, or pass --split all to score every image regardless."
        )
    return chosen, name, len(scenes) - len(chosen) if unseen else 0


def set_others_apart(
    scenes: Sequence[Scene], classifier: Classifier
) -> tuple[list[Scene], list[Scene]]:
    """Return the scenes of the model's classes, and the rest, which test its novelty.

    A scene that has both kinds of label keeps only the model's.
    """
    if classifier.policy.task.exclusive:
        require_one_label(scenes, f"the model {classifier.name}")
    known = set(map(class_key, classifier.classes))
    lacking = {name for name in class_names(scenes) if class_key(name) not in known}
    ours, others = [], []
    for scene in scenes:
        if lacking.isdisjoint(scene.labels):
            ours.append(scene)
        elif kept := set(scene.labels) - lacking:
            ours.append(scene.with_labels(kept))
        else:
            others.append(scene)
    if not any(scene.label for scene in ours) or not classifier.policy.calibration.novelties:
        class_places(scenes, classifier.classes)  # Names the classes that the model lacks.
    return ours, others


def _predict(
    classifier: Classifier, scenes: Sequence[Scene], reading: Reading
) -> tuple[Predictions, list[Scene]]:
    """Return the answers for the scenes that have data, and those scenes."""
    parts = progress.counted("Evaluating", len(scenes), classifier.answer(scenes, reading))
    predictions = joined(list(parts))
    require_no_problems(list(predictions.failures.values()))
    if not (rows := np.flatnonzero(predictions.status_indices != EMPTY).tolist()):
        raise DataError("None of these images has any data.")
    if len(rows) < len(scenes):
        warn(f"Leaving out {len(scenes) - len(rows):,} images that are mostly without data.")
    return predictions.take(rows), [scenes[row] for row in rows]


def score_outputs(
    policy: Policy, scenes: Sequence[Scene], outputs: Mapping[str, np.ndarray], split: str
) -> Evaluation:
    """Return the scores of scenes whose outputs at every exit are known already."""
    spec, task = policy.spec, policy.task
    truth = task.truth(scenes, spec.classes)
    predictions = collect(spec, scenes, list(range(len(scenes))), replay(policy, outputs))
    evaluation = task.evaluation(predictions, truth, scenes, split)
    if not spec.router:
        return evaluation
    true_exits = np.array(spec.class_exits)[truth]
    told = replay(policy, outputs, true_exits).probabilities
    return replace(
        evaluation,
        router_accuracy=float(np.mean(predictions.exit_indices == true_exits)),
        right_if_routed_truly=task.credit(told, truth) == 1,
    )


def score(
    classifier: Classifier, scenes: Sequence[Scene], reading: Reading, split: str, left_out: int = 0
) -> Evaluation:
    """Predict the scenes and compare the answers with their labels."""
    spec, task, others = classifier.spec, classifier.policy.task, None
    given = class_names(scenes)
    scenes, strangers = set_others_apart(scenes, classifier)
    lacking = sorted({*given} - {*class_names(scenes)})
    predictions, scenes = _predict(classifier, scenes, reading)
    unknown = int((predictions.status_indices == UNKNOWN).sum())
    remark_unknown(unknown, len(scenes), classifier.policy.unknown_percent, "images")
    if lacking:
        warn(
            f"The model lacks the classes {listed(lacking)}. Images that have no other count only "
            "as ones that it should call unknown."
        )
    if strangers:
        others, _ = _predict(classifier, strangers, reading)
    truth = task.truth(scenes, spec.classes)
    evaluation = task.evaluation(predictions, truth, scenes, split, left_out, others=others)
    if not spec.router:
        return evaluation
    true_exits, right = np.array(spec.class_exits)[truth], evaluation.right
    astray = np.flatnonzero(predictions.exit_indices != true_exits)
    for some in chunked(astray.tolist(), chunk_size(spec.input)):
        pixels = read_batch([scenes[row] for row in some], spec.input, reading).pixels
        right[some] = task.credit(
            classifier.run(pixels, true_exits[some]).probabilities, truth[some]
        )
    return replace(
        evaluation, router_accuracy=1 - len(astray) / len(scenes), right_if_routed_truly=right
    )
