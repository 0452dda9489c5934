"""Where a model looked: `explain`, `faithfulness` and `count_regions`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sceneadapt import progress as bars
from sceneadapt.data.groups import read_groups
from sceneadapt.data.inputs import Images, list_images
from sceneadapt.data.reader import read_batch
from sceneadapt.data.scenes import class_names
from sceneadapt.data.sources import list_scenes
from sceneadapt.errors import SettingError, require_choice, require_no_problems, warn
from sceneadapt.inference.classifier import Model, as_classifier
from sceneadapt.inference.predictor import checked_chunks
from sceneadapt.spec.arguments import checked
from sceneadapt.spec.explanations import METHODS, Explanation
from sceneadapt.spec.inputs import PathLike, Reading
from sceneadapt.spec.predictions import require_top
from sceneadapt.storage.outputs import require_empty, staged
from sceneadapt.task.targets import class_key, require_one_label

if TYPE_CHECKING:
    from sceneadapt.explanation.explainer import Explained, Explainer

_BATCH_PIXELS = 32 * 192**2


@checked
def explain(
    model: Model,
    images: Images,
    out: PathLike | None = None,
    *,
    top: int = 1,
    occlude: bool = False,
    method: str | None = None,
    exit: str | None = None,
    max_accuracy_drop: float | None = None,
    early_exit: bool | None = None,
    max_unknown: float | None = None,
    bands: Sequence[int] | None = None,
    value_range: tuple[float, float] | None = None,
    nodata: float | str | None = None,
    any_scale: bool = False,
    device: str | None = None,
    progress: bool = True,
) -> list[Explanation]:
    """Return an attention map for each image, and write pictures of them if `out` is given.

    Args:
        model: A classifier, or its folder.
        images: As `Classifier.stream` takes them. It describes the options from there on too.
        out: A new folder, for an overlay and a `.npy` of each image, and `explanations.csv`.
        top: How many of the likeliest classes get a map. Each of several labels always does.
        occlude: Add a picture of how the map and the answer change as its regions are hidden.
        method: `cam`, `grad-cam`, `grad-cam++` or `score-cam`. None takes the best valid one.
        exit: The exit to explain. None takes the one that answered.

    Raises:
        ImageError: Names every image that could not be used, after the rest have been written.

    Example:
        >>> (found,) = sceneadapt.explain("runs/first", "harbour.jpg")
        >>> found.label, found.map.shape
    """
    require_top(top)
    if out is not None:
        require_empty(Path(out))
    elif occlude:
        raise SettingError("occlude writes pictures, so it needs `out`.")
    explainer, batches, failures = _start(model, images, options := locals())
    if out is None:
        found = [one for *_, explanations in batches for one in explanations]
    else:
        from sceneadapt.explanation.files import write_explanations

        with staged(Path(out)) as draft:
            found = write_explanations(draft, explainer, batches, Reading.of(options), occlude)
    require_no_problems(failures, found)
    return found


def _start(
    model: Model, images: Images, options: Mapping[str, Any]
) -> tuple["Explainer", Iterator["Explained"], list[str]]:
    """Check `explain`'s options, and only then import TensorFlow.

    Returns:
        The explainer, its batches, and a list that fills with the failures as those are taken.
    """
    classifier, reading = as_classifier(model, options), Reading.of(options)
    input_spec, scenes, top = (
        classifier.spec.input,
        list(list_images(images)),
        options.get("top", 1),
    )
    size = max(1, min(32, _BATCH_PIXELS // input_spec.size**2))
    chunks = checked_chunks(scenes, input_spec, reading, size)
    if method := options["method"]:
        spellings = {name.replace("-", ""): name for name in METHODS}
        method = spellings.get(method.casefold().replace("-", "").replace("_", ""), method)
        require_choice("method", method, METHODS)
    if exit := options["exit"]:
        require_choice("exit", exit := exit.casefold(), classifier.spec.exit_names)

    from sceneadapt.explanation.explainer import Explainer

    explainer = Explainer(classifier, method, exit)
    failures: list[str] = []

    def batches() -> Iterator["Explained"]:
        for chunk in (
            bars.counted("Explaining", len(scenes), chunks) if options["progress"] else chunks
        ):
            batch = read_batch(chunk, input_spec, reading)
            failures.extend(batch.failures.values())
            for row in batch.empty:
                warn(f"{chunk[row].path or 'An image'} has no data, so it gets no map.")
            if read := [chunk[row] for row in batch.rows]:
                yield (
                    read,
                    batch.pixels,
                    explainer.explain(batch.pixels, [s.path for s in read], top),
                )

    return explainer, batches(), failures


@checked
def faithfulness(
    model: Model,
    images: Images,
    *,
    method: str | None = None,
    exit: str | None = None,
    max_accuracy_drop: float | None = None,
    early_exit: bool | None = None,
    max_unknown: float | None = None,
    bands: Sequence[int] | None = None,
    value_range: tuple[float, float] | None = None,
    nodata: float | str | None = None,
    any_scale: bool = False,
    device: str | None = None,
    progress: bool = True,
) -> dict[str, Any]:
    """Measure how far the maps can be trusted. `explain` describes the options.

    Returns:
        `images`, `method`, and the mean fall in the answer's probability when the `hottest` fifth
        of each map is removed and when a `random` fifth is. `standard_error` is that of their
        difference.

    Example:
        >>> sceneadapt.faithfulness("runs/first", "new_images/")["hottest"]
    """
    explainer, batches, failures = _start(model, images, locals())

    from sceneadapt.explanation.occlusion import confidence_falls

    parts = [confidence_falls(explainer, pixels, found) for _, pixels, found in batches]
    require_no_problems(failures or ([] if parts else ["No image with any data was given."]))
    hottest, random = np.concatenate(parts).T
    return {
        "images": len(hottest),
        "method": explainer.method,
        "hottest": float(hottest.mean()),
        "random": float(random.mean()),
        "standard_error": float(np.std(hottest - random) / len(hottest) ** 0.5),
    }


@checked
def count_regions(
    model: Model,
    data: PathLike,
    *,
    groups: PathLike | Mapping[str, Sequence[str]] | None = None,
    method: str | None = None,
    exit: str | None = None,
    max_accuracy_drop: float | None = None,
    early_exit: bool | None = None,
    max_unknown: float | None = None,
    bands: Sequence[int] | None = None,
    value_range: tuple[float, float] | None = None,
    nodata: float | str | None = None,
    any_scale: bool = False,
    device: str | None = None,
    progress: bool = True,
) -> dict[str, dict[str, dict[str, float]]]:
    """Count the separate regions that maps respond to, by true class and by complexity level.

    `groups` gives the classes at each level, or is a CSV file of `class,level`. None takes a routed
    model's own, and for other models leaves `levels` empty. `explain` describes the other options.

    Returns:
        Under `classes` and `levels`, by name: `images`, `mean_regions`, and `multiple`, the share
        of maps with more than one region.

    Example:
        >>> sceneadapt.count_regions("runs/first", "scenes/")["classes"]["river"]
    """
    require_one_label(scenes := list_scenes(data), "count_regions")
    explainer, batches, failures = _start(model, scenes, locals())
    if groups is None:
        spec = explainer.classifier.spec
        groups = {one.name: one.classes for one in spec.exits if spec.router}
    elif not isinstance(groups, Mapping):
        groups = read_groups(Path(groups), class_names(scenes))
    levels = {class_key(name): level for level, names in groups.items() for name in names}
    counts: dict[str, Any] = {"classes": defaultdict(list), "levels": defaultdict(list)}
    for read, _, explanations in batches:
        for scene, explanation in zip(read, explanations, strict=True):
            counts["classes"][scene.label].append(regions := explanation.regions)
            if level := levels.get(class_key(scene.label)):
                counts["levels"][level].append(regions)
    require_no_problems(failures)
    return {
        kind: {
            name: {
                "images": len(some),
                "mean_regions": float(np.mean(some)),
                "multiple": float(np.mean(np.greater(some, 1))),
            }
            for name, some in by_name.items()
        }
        for kind, by_name in counts.items()
    }
