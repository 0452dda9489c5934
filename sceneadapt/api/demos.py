"""The whole path on synthetic scenes: `demo`."""

import itertools
from dataclasses import dataclass
from pathlib import Path

from sceneadapt import progress as bars
from sceneadapt.api.evaluations import evaluate
from sceneadapt.api.exports import export
from sceneadapt.api.training import train
from sceneadapt.data.synthetic import write_scenes
from sceneadapt.spec.arguments import checked
from sceneadapt.spec.inputs import PathLike
from sceneadapt.spec.predictions import Predictions
from sceneadapt.storage.outputs import require_empty, staged
from sceneadapt.task.metrics import Evaluation


@dataclass(frozen=True)
class Demo:
    """What the demo made: its folder, its test scores, an answer a class, and the SavedModel."""

    folder: Path
    evaluation: Evaluation
    predictions: Predictions
    export: Path


@checked
def demo(out: PathLike | None = None, *, progress: bool = True) -> Demo:
    """Draw synthetic scenes, then train, evaluate, predict and export, all offline.

    Args:
        out: A new or empty folder. None makes `sceneadapt-demo`, with a number if that is taken.
        progress: Show bars on standard error.

    Example:
        >>> print(sceneadapt.demo().evaluation)
    """
    if out is None:
        names = (f"sceneadapt-demo-{n}" if n > 1 else "sceneadapt-demo" for n in itertools.count(1))
        out = next(name for name in names if not Path(name).exists())
    folder = Path(out)
    scenes = folder / "synthetic-scenes"
    if not scenes.is_dir():  # Otherwise this carries on with a demo that was stopped.
        require_empty(folder)
    with bars.showing(progress):
        bars.remark(f"Drawing synthetic scenes in {scenes}. They are not real imagery.")
        if not scenes.is_dir():
            with staged(scenes) as draft:
                write_scenes(draft, per_class=250, size=48)
        classifier = train(scenes, folder / "run", model="adaptive-tiny", epochs=10, reuse=True)
        evaluation = evaluate(classifier, scenes)
        examples = {Path(path).parent: path for path in evaluation.predictions.paths}
        predictions = classifier.predict(examples.values())
        return Demo(folder, evaluation, predictions, export(classifier, folder / "serving"))
