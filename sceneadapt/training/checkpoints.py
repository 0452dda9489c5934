"""Where gradient descent has got to, kept on disk so that it can carry on exactly."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import keras
import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from sceneadapt.errors import TrainingError
from sceneadapt.storage.outputs import flush_to_disk, staged
from sceneadapt.storage.run_folder import History
from sceneadapt.training.strategy import Distribution

_WORK_PER_WRITE = 30  # Writing takes at most a thirtieth of the time.
_SECONDS_WITHIN_A_ROUND = 20


@dataclass
class TrainingState:
    """How far one training loop has come.

    Attributes:
        step: The steps done.
        tally: Their sum since the last validation.
        history: A row for each round done.
        kept: The weights after the best round, or after the last one if that is not asked for.
        problem: Why the loop stopped early, if it did.
        setup: The precision and the devices of the last step.
    """

    step: int = 0
    tally: np.ndarray = field(default_factory=lambda: np.zeros(()))
    history: History = field(default_factory=list)
    kept: list[np.ndarray] = field(default_factory=list)
    problem: str = ""
    setup: str = ""


class Checkpoint:
    """One file that holds a position and the variables there. Only the chief has it."""

    def __init__(
        self, path: Path, variables: Sequence[keras.Variable], distribution: Distribution
    ) -> None:
        self._path, self._variables, self._distribution = path, variables, distribution
        self._written_at, self._took = time.monotonic(), 0.0

    def restore(self) -> TrainingState:
        """Set the variables on every worker, and return the position: the start if none is kept."""
        stored = self._distribution.from_chief(
            self._path.read_bytes() if self._path.exists() else b""
        )
        if not stored:
            return TrainingState()
        try:
            arrays = load(stored)
            facts = json.loads(arrays["facts"].tobytes())
            for variable, value in zip(self._variables, _numbered(arrays, "variable"), strict=True):
                variable.assign(value)
            return TrainingState(tally=arrays["tally"], kept=_numbered(arrays, "kept"), **facts)
        except (SafetensorError, KeyError, ValueError) as error:
            raise TrainingError(
                f"{self._path} is damaged, or was written in another precision. Remove it, and "
                "that part of the run starts again."
            ) from error

    def due(self, round_ended: bool) -> bool:
        """Whether enough work has been done since the last write to be worth another."""
        wait = max(_WORK_PER_WRITE * self._took, 0 if round_ended else _SECONDS_WITHIN_A_ROUND)
        return time.monotonic() - self._written_at >= wait

    def write(self, position: TrainingState) -> None:
        """Replace the file whole, or leave it as it was."""
        if not self._distribution.chief:
            return
        start = time.monotonic()
        facts = {key: getattr(position, key) for key in ("step", "history", "problem", "setup")}
        arrays = {
            "facts": np.frombuffer(json.dumps(facts).encode(), np.uint8),
            "tally": position.tally,
            **{f"variable/{n}": np.asarray(one.numpy()) for n, one in enumerate(self._variables)},
            **{f"kept/{n}": one for n, one in enumerate(position.kept)},
        }
        with staged(self._path) as draft:
            draft.write_bytes(save(arrays))
            flush_to_disk(draft)
        self._written_at = time.monotonic()
        self._took = self._written_at - start


def _numbered(arrays: dict[str, np.ndarray], kind: str) -> list[np.ndarray]:
    return [arrays[f"{kind}/{n}"] for n in range(sum(name.startswith(kind) for name in arrays))]
