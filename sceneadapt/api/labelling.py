"""The labelling loop: `audit` finds labels to check, and `suggest` images to label."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sceneadapt import progress as bars
from sceneadapt.data.copies import number_copies, recorded_splits, sets_of_copies
from sceneadapt.data.inputs import list_images
from sceneadapt.data.scenes import LABELLED_BY, MODEL, Scene, class_names
from sceneadapt.data.splits import deal_folds
from sceneadapt.data.statistics import learn_input_spec, typical_side
from sceneadapt.data.survey import survey
from sceneadapt.errors import DataError, SettingError, require_choice, require_no_problems, warn
from sceneadapt.evaluation.audit import Audit, Suspect, find_outliers, rank_suspects
from sceneadapt.evaluation.suggestions import doubts, most_useful
from sceneadapt.geo.sources import Labelled, list_labelled
from sceneadapt.inference.classifier import DEVICES, Classifier, Model, as_classifier
from sceneadapt.spec.arguments import checked
from sceneadapt.spec.catalog import DEFAULT_MODEL, entry_named
from sceneadapt.spec.inputs import PathLike, Rasters, Reading
from sceneadapt.spec.plan import choose_size, settle_model
from sceneadapt.spec.predictions import Predictions, joined
from sceneadapt.spec.recipe import make_recipe
from sceneadapt.storage.hub import fetch_weights
from sceneadapt.storage.outputs import require_empty, staged, write_csv
from sceneadapt.task import task_for

PAGE = "index.html"
_FOLDS = 10


@checked
def audit(
    data: Labelled,
    out: PathLike,
    *,
    imagery: Rasters | None = None,
    label_column: str | None = None,
    tile: int | str | None = None,
    multilabel: bool | None = None,
    bands: Sequence[int] | None = None,
    nodata: float | str | None = None,
    weights: PathLike | None = None,
    device: str = "cpu",
    progress: bool = True,
) -> Audit:
    """Find likely wrong labels, copies and outliers. Each image is judged without its own label.

    `out` is a new folder for `suspects.csv` and `index.html`. `train` describes the other options.

    Example:
        >>> sceneadapt.audit("scenes/", "audit").likely_wrong
    """
    options = dict(locals())
    require_choice("device", device, DEVICES)
    require_empty(Path(out))
    recipe = settle_model(make_recipe(None, bands=bands, nodata=nodata, weights=weights), None)
    with bars.showing(progress):
        found = survey(list_labelled(data, options), recipe.nodata).require_readable()
        scenes, classes = found.scenes, class_names(found.scenes)
        copies, task = number_copies(scenes), task_for(scenes, classes)
        # Only copies share a fold: neighbours on the ground are fair evidence of a label.
        apart = [
            Scene(label=one.label, digest=one.digest, multilabel=one.multilabel) for one in scenes
        ]
        folds = np.array(deal_folds(apart, copies, [True] * len(scenes), _FOLDS, 0))
        if len(classes) < 2 or folds.max() < 0:
            raise DataError("An audit needs two or more classes, and several images of a class.")
        input_spec = learn_input_spec(
            found, scenes, choose_size(recipe, typical_side(found)), recipe
        )
        record = entry_named(DEFAULT_MODEL).pretrained
        published = fetch_weights(record, weights) if record else {}

        from sceneadapt.models.devices import require_device
        from sceneadapt.reports.contact_sheet import audit_cards, write_sheet
        from sceneadapt.training.audit import frozen_features, judge_labels

        require_device(device)
        features = frozen_features(scenes, input_spec, published, device)
        judged = judge_labels(task, features, task.truth(scenes, classes), len(classes), folds)
        findings = Audit(
            rank_suspects(task, scenes, classes, judged),
            [[one.path for one in same] for same in sets_of_copies(scenes, copies)],
            [scenes[row].path for row in find_outliers(features)],
            Path(out, PAGE),
        )
    with staged(Path(out)) as draft:
        draft.mkdir()
        named = {s.path: s.absolute_path for s in scenes}
        rows = [(named[one.path], *one[1:]) for one in findings.suspects]
        write_csv(draft / "suspects.csv", [Suspect._fields, *rows])
        write_sheet(draft / PAGE, "Labels to check", audit_cards(findings, scenes), task, classes)
    return findings


@checked
def suggest(
    model: Model,
    images: Rasters,
    out: PathLike,
    *,
    count: int = 50,
    like: PathLike | None = None,
    tile: int | str | None = None,
    max_unknown: float | None = None,
    bands: Sequence[int] | None = None,
    value_range: tuple[float, float] | None = None,
    nodata: float | str | None = None,
    any_scale: bool = False,
    device: str | None = None,
    progress: bool = True,
) -> Predictions:
    """Choose the images to label next, and return the model's guesses for them, best first.

    They are images that it is unsure of or calls unknown, that stand for many others and that
    differ from one another. None is a copy of another, or of one in the model's own run.

    Args:
        model: A classifier, or its folder.
        images: Files and folders of unlabelled scenes, or imagery as `map_scene` takes it.
        out: A new folder, for `suggested.csv`, `index.html` and, of imagery, `suggested.gpkg`.
        count: How many to choose.
        like: An image, or a tile as the page names it. Those most like it are chosen instead.
        tile: As for `map_scene`. With it, `images` is imagery however small it is.

    `Classifier.stream` describes the other options.

    Example:
        >>> sceneadapt.suggest("runs/first", "new_images/", "to-label", count=30).paths
    """
    from sceneadapt.reports.contact_sheet import MOST_CARDS, suggestion_cards, write_sheet

    if not 0 < count <= MOST_CARDS:
        raise SettingError(f"--count is {count}. Give from 1 to {MOST_CARDS:,}.")
    require_empty(Path(out))
    classifier, reading = as_classifier(model, locals()), Reading.of(locals())
    with bars.showing(progress):
        pool = _list_pool(classifier, images, tile, reading)
        example = None
        if like:
            named = next((scene for scene in pool if scene.window and scene.path == like), like)
            example = classifier.embed(named, **reading.model_dump()).sum(axis=0)
        scenes = _unlabelled(classifier, pool, reading)
        parts, halves = [], []
        with bars.bar("Reading features", len(scenes)) as advance:
            for part, some in classifier.embedded(scenes, reading):
                parts.append(part)
                halves.append(some.astype("float16"))
                advance(len(part))
    found, vectors = joined(parts), np.vstack(halves)
    require_no_problems(list(found.failures.values()))
    rows = np.flatnonzero(found.exit_indices >= 0)
    if example is None:
        rows = rows[most_useful(vectors[rows], doubts(found)[rows], count)]
    else:
        likeness = np.concatenate([some @ example for some in halves])
        rows = rows[np.argsort(-likeness[rows], kind="stable")[:count]]
    found, scenes = found[rows], [scenes[row] for row in rows]
    with staged(Path(out)) as draft:
        draft.mkdir()
        _write_suggestions(draft, scenes, found.guesses)
        write_sheet(
            draft / PAGE,
            "Images to label",
            suggestion_cards(found, scenes),
            found.task,
            found.classes,
        )
    return found


def _list_pool(
    classifier: Classifier, images: Rasters, tile: int | str | None, reading: Reading
) -> Sequence[Scene]:
    """Return the images, or their tiles if they are imagery."""
    from sceneadapt.geo.imagery import open_imagery
    from sceneadapt.geo.pool import is_large_raster, list_tiles

    input_spec = classifier.spec.input
    with warnings.catch_warnings(record=True, action="always") as remarks:
        scenes = [] if tile else list(list_images(images))
    if tile or (scenes and is_large_raster(scenes[0], input_spec)):
        return list_tiles(open_imagery(images), input_spec, tile, reading.any_scale)
    for remark in remarks:  # Files that lie beside imagery are no loss, but here they may be.
        warn(str(remark.message))
    return scenes


def _unlabelled(classifier: Classifier, pool: Sequence[Scene], reading: Reading) -> list[Scene]:
    """Return one of each set of copies in a pool, but for those that the model's run has met."""
    found = survey(pool, reading.nodata)
    if found.scenes and found.problems:
        warn(f"Passing over {len(found.problems):,} files, such as this: {found.problems[0]}")
    scenes = (found if found.scenes else found.require_readable()).scenes
    met = recorded_splits(scenes, classifier.folder.split_record())
    numbers = number_copies(scenes)
    if not (new := {n: s for n, s, split in zip(numbers, scenes, met, strict=True) if not split}):
        raise DataError("The model's run has a label for each of these images already.")
    if passed := len(scenes) - len(new):
        bars.remark(f"Passing over {passed:,} images that are copies, or are in the model's run")
    return list(new.values())


def _write_suggestions(folder: Path, scenes: Sequence[Scene], labels: Sequence[str]) -> None:
    paths = [scene.absolute_path for scene in scenes]
    columns = {"path": paths, "label": labels, LABELLED_BY: [MODEL] * len(scenes)}
    write_csv(folder / "suggested.csv", [list(columns), *zip(*columns.values(), strict=True)])
    if scenes[0].window:
        from sceneadapt.geo.polygons import write_tiles

        write_tiles(folder / "suggested.gpkg", scenes, columns)
