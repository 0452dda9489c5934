"""What fitting needs besides its plan and its images."""

from dataclasses import dataclass
from pathlib import Path

from sceneadapt.models.weights import Weights
from sceneadapt.training.team import Team


@dataclass(frozen=True)
class Setting:
    """Where a run trains, and the weights that it can start from.

    Attributes:
        team: The devices and the workers.
        checkpoints: The folder for those, and for caches that are too large for memory.
        draft: The folder for results.
        published: Pretrained weights by model name.
        earlier: The weights of the `--init` model, if any.
    """

    team: Team
    checkpoints: Path
    draft: Path
    published: dict[str, Weights]
    earlier: Weights
