"""Scene complexity: `score_complexity` and `make_study`."""

from collections.abc import Sequence
from pathlib import Path

from sceneadapt import progress as bars
from sceneadapt.complexity.levels import Complexity
from sceneadapt.data.sources import list_scenes
from sceneadapt.data.statistics import learn_input_spec
from sceneadapt.data.survey import survey
from sceneadapt.errors import SettingError, require_choice, warn
from sceneadapt.inference.classifier import DEVICES
from sceneadapt.spec.arguments import checked
from sceneadapt.spec.inputs import PathLike
from sceneadapt.spec.recipe import make_recipe
from sceneadapt.storage.outputs import require_empty, staged
from sceneadapt.task.targets import require_one_label


@checked
def score_complexity(
    data: PathLike,
    *,
    logs: PathLike | None = None,
    out: PathLike | None = None,
    bands: Sequence[int] | None = None,
    weights: PathLike | None = None,
    device: str = "cpu",
    progress: bool = True,
) -> Complexity:
    """Score each image and class from 1 to 10, and put each class at one of three levels.

    Args:
        data: Labelled scenes.
        logs: A folder of volunteers' logs from `make_study`. None scores automatically.
        out: A new folder for `groups.csv`, `images.csv` and the chart `complexity.png`.
        bands: For automatic scores, the bands to use, counted from 1.
        weights: For automatic scores, a local copy of the default model's pretrained weights.
        device: `cpu` or `gpu`.
        progress: Show bars on standard error.

    Example:
        >>> sceneadapt.score_complexity("scenes/").groups["low"]
    """
    require_choice("device", device, DEVICES)
    recipe = make_recipe(None, bands=bands)
    if out is not None:
        require_empty(Path(out))
    with bars.showing(progress):
        require_one_label(scenes := list_scenes(data), "a measure of complexity")
        found = survey(scenes).require_readable()
        if logs is None:
            from sceneadapt.complexity.automatic import score_automatically

            input_spec = learn_input_spec(found, found.scenes, 128, recipe)
            complexity = score_automatically(found.scenes, input_spec, weights, device)
        else:
            from sceneadapt.complexity.logs import score_logs

            complexity = score_logs(found.scenes, Path(logs))
    if out is not None:
        from sceneadapt.complexity.results import write_complexity

        with staged(Path(out)) as draft:
            write_complexity(complexity, draft)
    return complexity


@checked
def make_study(
    data: PathLike,
    out: PathLike,
    *,
    questions: PathLike | None = None,
    per_class: int = 5,
    seed: int = 0,
    progress: bool = True,
) -> Path:
    """Write a self-contained page on which volunteers rate complexity, and return its path.

    Args:
        data: Labelled scenes.
        out: A new folder.
        questions: A CSV file of visual-search questions. None leaves only the memory game.
        per_class: How many images of each class the study holds.
        seed: Decides which.
        progress: Show a bar on standard error.

    Example:
        >>> page = sceneadapt.make_study("scenes/", "study", per_class=3)
    """
    from sceneadapt.complexity.study import PAGE, read_questions, write_study

    seed = make_recipe(None, seed=seed).seed
    if per_class < 1:
        raise SettingError(f"--per-class is {per_class}. Give 1 or more.")
    require_empty(Path(out))
    with bars.showing(progress):
        require_one_label(scenes := list_scenes(data), "a measure of complexity")
        found = survey(scenes).require_readable()
        asked = read_questions(Path(questions), found) if questions else []
        if not asked:
            warn("Without --questions the page runs the memory game, and no visual search.")
    with staged(Path(out)) as draft:
        write_study(draft, found.scenes, asked, per_class, seed)
    return Path(out, PAGE)
