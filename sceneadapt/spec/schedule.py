"""How long gradient descent runs, and its learning rate at each step."""

import math
from dataclasses import dataclass

from sceneadapt.errors import SettingError
from sceneadapt.spec.recipe import Recipe

MAX_VALIDATIONS = 20_000
_WARM_UP = 0.15  # Of a one-cycle schedule's steps.
_FIRST_SHARE = 1 / 25  # Of its peak rate.


@dataclass(frozen=True)
class Schedule:
    """`steps` steps, with a validation after every `length` and after the last.

    `epoch` of them make one pass over the training images.
    """

    steps: int
    length: int
    epoch: int
    shape: str
    decay_every: int

    @property
    def round_ends(self) -> list[int]:
        """The steps done at each validation."""
        return [*range(self.length, self.steps, self.length), self.steps]

    def share(self, step: int) -> float:
        """Return the share of the peak learning rate that a step takes, counting from 0."""
        if self.shape == "constant":
            return 1
        if self.shape == "step":
            return 10 ** -(step // self.decay_every)
        warm_up = math.ceil(_WARM_UP * self.steps)
        if step < warm_up:
            return _FIRST_SHARE + (1 - _FIRST_SHARE) * step / warm_up
        return (1 + math.cos(math.pi * (step - warm_up) / (self.steps - warm_up))) / 2


def make_schedule(recipe: Recipe, images: int) -> Schedule:
    """Return a recipe's schedule for this many training images."""
    epoch = math.ceil(images / recipe.batch_size)
    total = recipe.steps or (recipe.epochs or 1) * epoch
    length = recipe.validate_every or epoch
    if total > MAX_VALIDATIONS * length:
        raise SettingError(
            f"{total:,} steps with a validation every {length:,} are over the limit of "
            f"{MAX_VALIDATIONS:,} validations. Raise validate_every."
        )
    return Schedule(total, length, epoch, recipe.schedule, recipe.decay_every)
