"""Running a model on many images: `predict` and `write_predictions`."""

import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from sceneadapt import progress as bars
from sceneadapt.data.inputs import Images, list_images
from sceneadapt.data.path_tables import TABLES
from sceneadapt.errors import require_no_problems
from sceneadapt.inference.classifier import Classifier, Model, as_classifier
from sceneadapt.inference.client import Client
from sceneadapt.inference.jobs import predict_into
from sceneadapt.inference.predictor import MOST_LISTED
from sceneadapt.spec.arguments import checked, passed_on
from sceneadapt.spec.inputs import PathLike
from sceneadapt.spec.predictions import Predictions
from sceneadapt.storage.destinations import delivered
from sceneadapt.storage.model_folder import MODEL_IN_RUN
from sceneadapt.storage.outputs import require_free


@checked
def predict(
    model: Model,
    images: Images,
    *,
    skip_bad: bool = False,
    max_accuracy_drop: float | None = None,
    early_exit: bool | None = None,
    max_unknown: float | None = None,
    bands: Sequence[int] | None = None,
    value_range: tuple[float, float] | None = None,
    nodata: float | str | None = None,
    any_scale: bool = False,
    cluster: str | None = None,
    device: str | None = None,
    progress: bool = False,
) -> Predictions:
    """Return a model's answers for some images, as `Classifier.predict` does.

    Example:
        >>> sceneadapt.predict("runs/first", "new_images/").labels
    """
    options = locals()
    return as_classifier(model, options).predict(images, **passed_on(options, Classifier.predict))


@checked
def write_predictions(
    model: Model | Client,
    images: Images,
    out: PathLike,
    *,
    top: int = 1,
    overwrite: bool = False,
    watch: Callable[[list[Any]], object] = lambda _: None,
    max_accuracy_drop: float | None = None,
    early_exit: bool | None = None,
    max_unknown: float | None = None,
    bands: Sequence[int] | None = None,
    value_range: tuple[float, float] | None = None,
    nodata: float | str | None = None,
    any_scale: bool = False,
    cluster: str | None = None,
    device: str | None = None,
    progress: bool = True,
) -> int:
    """Write a row for each image in constant memory, and return how many there are.

    If the same call was stopped before, this one carries on and writes the same file.

    Args:
        model: A classifier, its folder, or a client.
        images: As `Classifier.stream` takes them. It describes the options from there on too.
        out: A CSV or `.parquet` file, here or in an object store.
        top: Add columns up to this many of the likeliest classes.
        overwrite: Replace an earlier file, or an unfinished job of another model or other options.
        watch: Is given each part in turn: for each image, its row or a message on why it has none.

    Raises:
        ImageError: Names every image that could not be used, after the rest have been written.

    Example:
        >>> sceneadapt.write_predictions("runs/first", "s3://bucket/tiles/", "labels.parquet")
    """
    options = passed_on(locals(), Classifier.stream) | {"progress": False}
    predictor = model if isinstance(model, Client) else as_classifier(model, {"device": device})
    each = images if isinstance(images, list | tuple) else [images]
    given = [one for one in each if isinstance(one, str | os.PathLike)]
    read = itertools.chain(given, _files_of(given, Path(out)))
    with bars.showing(progress), delivered(out, overwrite, [Path(out).name], read) as target:
        stored = _stored_with(predictor) if isinstance(predictor, Classifier) else ()
        require_free(target, overwrite, itertools.chain(stored, read))
        scenes = list_images(images, MOST_LISTED)
        count, failures = predict_into(target, predictor, scenes, options, top, overwrite, watch)
    require_no_problems(failures, count)
    return count


def _stored_with(classifier: Classifier) -> Iterator[Path]:
    """Yield a model's files and those of its run, but for tables, which may be earlier results."""
    path = classifier.path
    for folder in (path, path.parent) if path.name == MODEL_IN_RUN else (path,):
        yield from (one for one in folder.iterdir() if one.suffix not in (".csv", ".parquet"))


def _files_of(paths: Sequence[PathLike], target: Path) -> Iterator[str]:
    """Yield the files of all the images, unless `target` is named as a table and so is none."""
    if target.suffix.casefold() not in TABLES:
        yield from (file for scene in list_images(iter(paths)) for file in scene.files)
