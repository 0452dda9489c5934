"""Gradient descent in rounds, from wherever its checkpoint left off."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import keras
import numpy as np

from sceneadapt import progress
from sceneadapt.errors import warn
from sceneadapt.spec.schedule import Schedule
from sceneadapt.training.checkpoints import Checkpoint, TrainingState
from sceneadapt.training.tensorboard import Log
from sceneadapt.training.train_step import Stream, Trainer, figures

_STEPS_AHEAD = 8


def run_training_loop(
    trainer: Trainer,
    train: Stream,
    validation: Iterable[Any],
    schedule: Schedule,
    rate: float,
    keep_best: bool,
    checkpoint: Checkpoint,
    log: Log,
    callbacks: Sequence[keras.callbacks.Callback] = (),
) -> TrainingState:
    """Run to the schedule's end, or until the loss stops being finite, and return that position.

    To the callbacks, a round is an epoch. One that sets `stop_training` ends the loop there.
    """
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
    hooks = trainer.attach(callbacks, epochs=len(ends), steps=schedule.length, verbose=0)
    hooks.on_train_begin()
    hooks.on_epoch_begin(len(at.history))
    with progress.bar("Fine-tuning", schedule.steps) as advance:
        advance(at.step)
        while at.step < schedule.steps and not at.problem:
            hooks.on_train_batch_begin(batch := at.step % schedule.length)
            # Several steps are started before any is waited for, unless callbacks follow each.
            count = (
                1
                if callbacks
                else min(_STEPS_AHEAD, schedule.length - batch, schedule.steps - at.step)
            )
            steps = [
                trainer.step(batches, rate * schedule.share(at.step + n)) for n in range(count)
            ]
            for tally in (step.numpy() for step in steps):
                at.step, at.tally = at.step + 1, at.tally + tally.astype(float)
                if not np.isfinite(tally).all():
                    break
            hooks.on_train_batch_end(
                batch, dict(zip(("loss", "accuracy"), figures(tally), strict=True))
            )
            advance(count)
            round_ended = at.step in ends
            checked = trainer.validate(validation) if round_ended else tally
            if not (np.isfinite(tally).all() and np.isfinite(checked).all()):
                at.problem = _cause(at.step, rate, trainer.precision)
            elif round_ended:
                _end_round(at, trainer, rate, checked, keep_best)
                _draw(log, at.history[-1])
                hooks.on_epoch_end(len(at.history) - 1, _keras_logs(at.history[-1]))
                if trainer.model.stop_training:
                    at.step = schedule.steps
                elif at.step < schedule.steps:
                    hooks.on_epoch_begin(len(at.history))
            if at.problem or at.step == schedule.steps or checkpoint.due(round_ended):
                checkpoint.write(at)
    hooks.on_train_end(_keras_logs(at.history[-1]) if at.history else {})
    if callbacks and not (keep_best or at.problem):  # One may have put its best weights back.
        at.kept = trainer.model.get_weights()
        checkpoint.write(at)
    return at


def _keras_logs(row: dict[str, float]) -> dict[str, float]:
    curves = {name: value for name, value in row.items() if name.endswith(("loss", "accuracy"))}
    return {name.replace("validation", "val"): value for name, value in curves.items()}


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
