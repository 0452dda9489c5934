"""Writing scores as tables and a chart."""

from pathlib import Path

import numpy as np

from sceneadapt.complexity.levels import Complexity
from sceneadapt.data.scenes import Scene
from sceneadapt.reports.complexity_chart import EXAMPLES, draw_complexity
from sceneadapt.reports.drawing import shortened
from sceneadapt.storage.outputs import write_csv
from sceneadapt.storage.run_folder import GROUPS

IMAGES, CHART = "images.csv", "complexity.png"


def write_complexity(found: Complexity, folder: Path) -> None:
    """Write the classes in the form that `--groups` reads, the images' scores, and the chart."""
    classes = [(name, one["level"], round(one["score"], 3)) for name, one in found.classes.items()]
    write_csv(folder / GROUPS, [("class", "level", "score"), *classes])
    values = np.column_stack([found.scores, *found.measures.values()]).round(4).tolist()
    images = [
        (scene.path, scene.label, *(None if np.isnan(value) else value for value in row))
        for scene, row in zip(found.scenes, values, strict=True)
    ]
    write_csv(folder / IMAGES, [("path", "label", "score", *found.measures), *images])
    draw_complexity(
        folder / CHART, found.classes, {level: _examples(found, level) for level in found.centres}
    )


def _examples(found: Complexity, level: str) -> list[tuple[Scene, str]]:
    """Return the most typical image of a few classes from across a level."""
    names = [name for name, one in found.classes.items() if one["level"] == level]
    labels = np.array([scene.label for scene in found.scenes])
    examples = []
    for place in np.unique(np.linspace(0, len(names) - 1, EXAMPLES).round().astype(int)):
        name = names[place]
        row = np.where(
            labels == name, abs(found.scores - found.classes[name]["score"]), np.inf
        ).argmin()
        examples.append((found.scenes[int(row)], f"{shortened(name, 18)}: {found.scores[row]:.1f}"))
    return examples
