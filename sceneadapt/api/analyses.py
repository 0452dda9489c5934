"""Measuring many attention maps at once: `faithfulness` and `count_regions`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sceneadapt.api.classifier import Model, as_classifier
from sceneadapt.api.explanations import Explaining, explain
from sceneadapt.core.outputs import PathLike
from sceneadapt.data.groups import read_groups
from sceneadapt.data.inputs import Images
from sceneadapt.data.scenes import class_key, class_names
from sceneadapt.data.sources import list_scenes
from sceneadapt.errors import require_no_problems


def faithfulness(model: Model, images: Images, **options: Any) -> dict[str, Any]:
    """Measure how far the maps can be trusted. `explain` lists the options.

    Returns:
        `images`, `method`, and the mean fall in the answer's probability when the `hottest` fifth
        of each map is removed and when a `random` fifth is. `standard_error` is that of their
        difference.
    """
    work = Explaining(model, images, **options)

    from sceneadapt.explanation.occlusion import confidence_falls

    parts = [confidence_falls(work.explainer, pixels, found) for _, pixels, found in work.batches()]
    require_no_problems(work.failures if work.images else ["No images were given."])
    hottest, random = np.concatenate(parts).T
    return {
        "images": len(hottest),
        "method": work.explainer.method,
        "hottest": float(hottest.mean()),
        "random": float(random.mean()),
        "standard_error": float(np.std(hottest - random) / len(hottest) ** 0.5),
    }


def count_regions(
    model: Model,
    data: PathLike,
    *,
    groups: PathLike | Mapping[str, Sequence[str]] | None = None,
    **options: Any,
) -> dict[str, dict[str, dict[str, float]]]:
    """Count the separate regions that maps respond to, by true class and by complexity level.

    Args:
        model: A classifier, or its folder.
        data: Labelled scenes; all of them are used.
        groups: The classes at each level, or a CSV file of `class,level`. None takes a routed
            model's own, and for other models leaves `levels` empty.
        **options: As for `explain`.

    Returns:
        Under `classes` and `levels`, by name: `images`, `mean_regions`, and `multiple`, the share
        of maps with more than one region.
    """
    classifier, scenes = as_classifier(model), list_scenes(data)
    if groups is None:
        groups = {
            exit.name: exit.classes for exit in classifier.spec.exits if classifier.spec.router
        }
    elif not isinstance(groups, Mapping):
        groups = read_groups(Path(groups), class_names(scenes))
    levels = {class_key(name): level for level, names in groups.items() for name in names}
    counts: dict[str, dict[str, list[int]]] = {
        "classes": defaultdict(list),
        "levels": defaultdict(list),
    }
    found = explain(classifier, scenes, **options)
    for scene, explanation in zip(scenes, found, strict=True):
        counts["classes"][scene.label].append(regions := explanation.regions)
        if level := levels.get(class_key(scene.label)):
            counts["levels"][level].append(regions)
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
