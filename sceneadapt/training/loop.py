"""Gradient descent in rounds, from wherever its checkpoint left off."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from sceneadapt import progress
from sceneadapt.errors import warn
from sceneadapt.spec.schedule import Schedule
from sceneadapt.training.checkpoints import Checkpoint, TrainingState
from sceneadapt.training.tensorboard import Log
from sceneadapt.training.train_step import Stream, Trainer, figures


def run_training_loop(
    trainer: Trainer,
    train: Stream,
    validation: Iterable[Any],
    schedule: Schedule,
    rate: float,
    keep_best: bool,
    checkpoint: Checkpoint,
    log: Log,
) -> TrainingState:
    """Run to the schedule's end, or until the loss stops being finite, and return that position."""
    at = checkpoint.restore()
    for row in at.history:
        _draw(log, row)
    if at.problem or at.step == schedule.steps:
        return at
    if at.setup not in ("", trainer.setup):
        warn(
            f"This run began in {at.setup} and carries on in {trainer.setup}, so it will not end "
            "exactly as it would have."
        )
    at.setup = trainer.setup
    batches, ends = trainer.batches(train, at.step), set(schedule.round_ends)
    with progress.bar("Fine-tuning", schedule.steps) as advance:
        advance(at.step)
        while at.step < schedule.steps and not at.problem:
            tally = trainer.step(batches, rate * schedule.share(at.step))
            at.step, at.tally = at.step + 1, at.tally + tally.astype(float)
            advance(1)
            round_ended = at.step in ends
            checked = trainer.validate(validation) if round_ended else tally
            if not (np.isfinite(tally).all() and np.isfinite(checked).all()):
                at.problem = _cause(at.step, rate, trainer.precision)
            elif round_ended:
                _end_round(at, trainer, rate, checked, keep_best)
                _draw(log, at.history[-1])
            if at.problem or at.step == schedule.steps or checkpoint.due(round_ended):
                checkpoint.write(at)
    return at


def _end_round(
    at: TrainingState, trainer: Trainer, rate: float, checked: np.ndarray, keep_best: bool
) -> None:
    row = {"learning_rate": rate, "step": at.step}
    row["loss"], row["accuracy"] = figures(at.tally)
    row["validation_loss"], row["validation_accuracy"] = figures(checked)
    best = max((earlier["validation_accuracy"] for earlier in at.history), default=-math.inf)
    if not keep_best or row["validation_accuracy"] > best:
        at.kept = trainer.model.get_weights()
    at.history.append(row)
    at.tally = np.zeros(())


def _cause(step: int, rate: float, precision: str) -> str:
    # Inputs cannot be at fault: reading replaces NaN, and the caches clip.
    other = ", or set `precision: bfloat16`, whose range is wider" * (precision == "float16")
    return (
        f"The loss stopped being finite at step {step:,}, at a learning rate of {rate:g} in "
        f"{precision}. Lower learning_rate in the recipe{other}."
    )


def _draw(log: Log, row: dict[str, float]) -> None:
    curves = {name: value for name, value in row.items() if name.endswith(("loss", "accuracy"))}
    log(int(row["step"]), curves)
