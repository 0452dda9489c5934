"""The run folder: a model with the recipe, split and history that made it."""

import csv
from pathlib import Path

from sceneadapt.core.folder import MODEL_IN_RUN
from sceneadapt.core.outputs import write_csv
from sceneadapt.errors import ModelError

RECIPE, SPLIT, HISTORY, REPORT = "recipe.yaml", "split.csv", "history.csv", "report.html"
TENSORBOARD, COMPLEXITY, GROUPS = "tensorboard", "complexity", "groups.csv"
IDENTITY, CHECKPOINTS, LAST_GOOD = "run.json", "checkpoints", "last-good"
# The model comes last, since it marks the run as finished.
RESULTS = (IDENTITY, RECIPE, SPLIT, HISTORY, REPORT, TENSORBOARD, COMPLEXITY, MODEL_IN_RUN)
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
