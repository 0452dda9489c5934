"""A picture of a few scenes of each class, for a look at a data set before training on it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sceneadapt.data.scenes import Scene, class_names
from sceneadapt.reports.drawing import drawing, shortened
from sceneadapt.reports.pictures import previews
from sceneadapt.storage.outputs import staged

_A_CLASS, _MOST_CLASSES, _SIDE = 8, 100, 96


def draw_examples(path: Path, scenes: Sequence[Scene]) -> None:
    """Write a row of evenly spaced scenes for each of the first hundred classes."""
    by_class = {
        name: [s for s in scenes if name in s.labels]
        for name in class_names(scenes)[:_MOST_CLASSES]
    }
    rows = {name: own[:: max(1, len(own) // _A_CLASS)][:_A_CLASS] for name, own in by_class.items()}
    pictures, step = iter(previews([one for row in rows.values() for one in row], _SIDE)), _SIDE + 4
    sheet = np.full((len(rows) * step, _A_CLASS * step, 3), 255, np.uint8)
    for row, own in enumerate(rows.values()):
        for column in range(len(own)):
            picture = next(pictures)
            sheet[row * step :, column * step :][: picture.shape[0], : picture.shape[1]] = picture
    with drawing(_A_CLASS + 2.4, len(rows) + 0.1) as figure, staged(path) as draft:
        axes = figure.subplots()
        axes.imshow(sheet)
        names = [f"{shortened(name)}\n{len(own):,}" for name, own in by_class.items()]
        axes.set(xticks=[], frame_on=False)
        axes.set_yticks((np.arange(len(rows)) + 0.5) * step, names)
        axes.tick_params(length=0)
        figure.savefig(draft, dpi=100)
