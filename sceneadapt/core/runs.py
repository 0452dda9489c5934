"""The run folder: a model with the recipe, split and history that made it."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sceneadapt.core.folder import CARD, MODEL_IN_RUN
from sceneadapt.core.outputs import require_writable, scratch_beside, write_csv
from sceneadapt.errors import ModelError, OutputError

RECIPE, SPLIT, HISTORY, REPORT = "recipe.yaml", "split.csv", "history.csv", "report.html"
TENSORBOARD, COMPLEXITY, GROUPS = "tensorboard", "complexity", "groups.csv"
_HISTORY_COLUMNS = (
    "learning_rate",
    "step",
    "loss",
    "accuracy",
    "validation_loss",
    "validation_accuracy",
)

History = list[dict[str, float]]


def write_history(run: Path, history: History) -> None:
    """Write the learning curves, a row for each round of fine-tuning."""
    write_csv(
        run / HISTORY,
        [_HISTORY_COLUMNS, *([row[name] for name in _HISTORY_COLUMNS] for row in history)],
    )


def read_history(model: Path) -> History:
    """Return the learning curves of a model folder that is still in its run, and otherwise none."""
    path = model.parent / HISTORY
    if model.name != MODEL_IN_RUN or not path.is_file():
        return []
    with path.open(encoding="utf-8") as file:
        try:
            return [
                {name: float(row[name]) for name in _HISTORY_COLUMNS}
                for row in csv.DictReader(file)
            ]
        except (KeyError, TypeError, ValueError) as error:
            raise ModelError(
                f"{path} is not as training wrote it. Restore or remove it."
            ) from error


def require_free_run(out: Path, overwrite: bool) -> None:
    """Refuse a folder that holds anything, unless it is a run and `overwrite` is set."""
    require_writable(out)
    _require_no_finished_run(out, overwrite)
    visible = out.exists() and any(not path.name.startswith(".") for path in out.iterdir())
    if visible and not (out / MODEL_IN_RUN / CARD).is_file():
        raise OutputError(f"{out} already exists and is not a run. Choose a new or empty --out.")


def _require_no_finished_run(out: Path, overwrite: bool) -> None:
    if (out / MODEL_IN_RUN / CARD).is_file() and not overwrite:
        raise OutputError(
            f"{out} already holds a finished run. Choose another --out, or pass --overwrite."
        )


@contextmanager
def writing_run(out: Path, overwrite: bool) -> Iterator[Path]:
    """Yield a folder whose contents move into `out`, the model last, once the block has succeeded.

    An earlier run stays whole until then, and other files that the user keeps in it stay for good.
    """
    with scratch_beside(out / MODEL_IN_RUN) as draft:
        draft.mkdir()
        yield draft
        _require_no_finished_run(out, overwrite)  # Another process may have finished meanwhile.
        for name in (RECIPE, SPLIT, HISTORY, REPORT, TENSORBOARD, COMPLEXITY, MODEL_IN_RUN):
            if (out / name).exists():
                (out / name).rename(draft.with_name(f"old-{name}"))
            if (draft / name).exists():
                (draft / name).rename(out / name)
