"""The run folder, which only this module lays out, in steps that a kill at any moment cannot spoil.

All that is unfinished lies in the run's `checkpoints` folder. Results are made in `draft`, which is
renamed `ready` once they are whole, and `moving` once an earlier run's are out of their way.
"""

import csv
import itertools
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sceneadapt import __version__, progress
from sceneadapt.errors import ModelError, NoRoomError, OutputError, warn
from sceneadapt.frameworks import NO_ROOM
from sceneadapt.spec.recipe import Recipe
from sceneadapt.storage.identity import Identity
from sceneadapt.storage.migrations import has_outdated_checkpoints, migrate_identity
from sceneadapt.storage.model_folder import CARD, MODEL_IN_RUN
from sceneadapt.storage.outputs import flush_to_disk, require_writable, write_csv
from sceneadapt.storage.parts import Parts

RECIPE, SPLIT, HISTORY, REPORT = "recipe.yaml", "split.csv", "history.csv", "report.html"
SPLIT_TILES = "split.gpkg"  # In place of SPLIT, for labels on the ground.
TENSORBOARD, COMPLEXITY, GROUPS = "tensorboard", "complexity", "groups.csv"
IDENTITY, CHECKPOINTS, LAST_GOOD = "run.json", "checkpoints", "last-good"
# The model comes last, since it marks the run as finished.
RESULTS = (
    IDENTITY,
    RECIPE,
    SPLIT,
    SPLIT_TILES,
    HISTORY,
    REPORT,
    TENSORBOARD,
    COMPLEXITY,
    MODEL_IN_RUN,
)
_CURVES = ("learning_rate", "step", "loss", "accuracy", "validation_loss", "validation_accuracy")

History = list[dict[str, float]]  # A row for each round of fine-tuning.


def read_history(model: Path) -> History:
    """Return the learning curves of a model folder that is still in its run, and otherwise none."""
    path = model.parent / HISTORY
    if model.name != MODEL_IN_RUN or not path.is_file():
        return []
    try:
        rows = csv.DictReader(path.read_text(encoding="utf-8").splitlines())
        return [{name: float(row[name]) for name in _CURVES} for row in rows]
    except (KeyError, TypeError, ValueError) as error:
        raise ModelError(f"{path} is not as training wrote it. Restore or remove it.") from error


class RunFolder:
    """The folder that `train` was given. Its attributes are the places to write results."""

    def __init__(self, out: Path) -> None:
        self.out = out
        self.checkpoints = out / CHECKPOINTS
        self.draft, self._ready, self._moving = (
            self.checkpoints / name for name in ("draft", "ready", "moving")
        )
        self.model, self.report, self.tensorboard, self.complexity = (
            self.draft / name for name in (MODEL_IN_RUN, REPORT, TENSORBOARD, COMPLEXITY)
        )
        self.split, self.split_tiles = self.draft / SPLIT, self.draft / SPLIT_TILES
        self._aside = out / f".sceneadapt-{CHECKPOINTS}"  # That folder, as it comes and goes.

    @property
    def finished(self) -> bool:
        """Whether it holds a model."""
        return (self.out / MODEL_IN_RUN / CARD).is_file()

    @property
    def _begun(self) -> bool:
        return (self.checkpoints / IDENTITY).is_file()

    @property
    def _resumable(self) -> bool:
        with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
            return not has_outdated_checkpoints(
                json.loads((self.checkpoints / IDENTITY).read_bytes())
            )
        return self._begun

    def require_free(self, may_be_finished: bool) -> None:
        """Refuse a folder that holds anything but a run."""
        require_writable(self.out)
        if self.finished and not may_be_finished:
            raise OutputError(
                f"{self.out} already holds a finished run. Choose another --out, or pass "
                "--overwrite."
            )
        ours = self.finished or self._begun or (self.out / LAST_GOOD / IDENTITY).is_file()
        if not ours and any(not path.name.startswith(".") for path in self.out.glob("*")):
            raise OutputError(
                f"{self.out} already exists and is not a run. Choose a new or empty --out."
            )
        if self.checkpoints.exists() and not self._begun:
            raise OutputError(f"Training did not make {self.checkpoints}. Move it out of the way.")

    def recover(self) -> bool:
        """Put in place the results of a run that was killed as it finished, if there is one."""
        if not (self._begun and (self._ready.exists() or self._moving.exists())):
            return False
        with self.locked():
            self._move_in()
        return True

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other processes out. The system frees the lock however this one ends."""
        from filelock import FileLock, Timeout

        self.out.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.out / ".lock").acquire(blocking=False)
        except Timeout:
            raise OutputError(
                f"Another process is training in {self.out}. Wait for it, or choose another --out."
            ) from None
        with lock:
            yield

    def holds(self, identity: Identity, overwrite: bool) -> bool:
        """Return whether this very run is finished here, and refuse any other finished one."""
        return self.finished and self._same(identity, self.out, "a finished", overwrite)

    @contextmanager
    def begun(self, identity: Identity, overwrite: bool) -> Iterator[None]:
        """Take up this run where it stopped, or start it, with an empty `draft`."""
        if self._resumable and self._same(identity, self.checkpoints, "an unfinished", overwrite):
            progress.remark(f"Resuming the run in {self.out}")
        else:
            self._discard()
            self._aside.mkdir()
            (self._aside / IDENTITY).write_text(identity.model_dump_json(), encoding="utf-8")
            flush_to_disk(self._aside)
            self._aside.rename(self.checkpoints)
        shutil.rmtree(self.draft, ignore_errors=True)
        try:
            self.draft.mkdir()
            shutil.copyfile(self.checkpoints / IDENTITY, self.draft / IDENTITY)
            yield
        except (KeyboardInterrupt, SystemExit):
            progress.remark("Stopped. The same command carries on from here.")
            raise
        except Exception as error:
            # With nothing to resume, a corrected command should not need --overwrite.
            if not any(self.checkpoints.glob(self.checkpoint("*").name)) and self.draft.exists():
                self._discard()
            cause = error.__cause__ if isinstance(error, NoRoomError) else error
            if isinstance(cause, OSError) and cause.errno in NO_ROOM:
                raise NoRoomError(
                    f"Cannot write in {self.out}: {cause.strerror}. Make room, and the same "
                    "command carries on."
                ) from error
            raise

    def checkpoint(self, name: str) -> Path:
        """Return the file that holds the state of one training loop."""
        return self.checkpoints / f"{name}.safetensors"

    def frozen_pass(self, name: str) -> Parts:
        """Return the finished parts of one network's pass over the images."""
        return Parts(self.checkpoints / f"features of {name} by {__version__}".replace(".", "-"))

    def write_records(self, recipe: Recipe, history: History) -> None:
        """Add to the draft the settings that repeat the run, and its learning curves."""
        (self.draft / RECIPE).write_text(recipe.to_yaml(), encoding="utf-8")
        write_csv(
            self.draft / HISTORY, [_CURVES, *([row[key] for key in _CURVES] for row in history)]
        )
        if recipe.groups:  # The file may be the earlier run's, which this one replaces.
            self.complexity.mkdir()
            shutil.copyfile(recipe.groups, self.complexity / GROUPS)

    def finish(self) -> None:
        """Make the draft the run. An earlier run is whole until now, and other files stay."""
        flush_to_disk(self.draft)
        self.draft.rename(self._ready)
        self._move_in()

    def abandon(self) -> Path:
        """Keep the draft of a run that cannot go on beside any finished one, and say where."""
        kept = self.out / LAST_GOOD
        self._retire(kept)
        self.draft.rename(kept)
        self._discard()
        return kept

    def _same(self, identity: Identity, folder: Path, kind: str, overwrite: bool) -> bool:
        try:
            stored = Identity(**migrate_identity(json.loads((folder / IDENTITY).read_bytes())))
            changes = identity.changes_since(stored)
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            changes = [f"{folder / IDENTITY} is missing or damaged"]
        if changes and not overwrite:
            raise OutputError(
                f"{self.out} holds {kind} run of other data or settings:\n  "
                + "\n  ".join(changes)
                + "\nPut them back, choose another --out, or pass --overwrite to start again."
            )
        return not changes

    def _move_in(self) -> None:
        if self._ready.exists():
            if self.finished or (self.checkpoints / f"old-{MODEL_IN_RUN}").exists():
                for name in reversed(RESULTS):
                    self._retire(self.out / name)
            for name in RESULTS:
                if (self._ready / name).exists():
                    self._keep_aside(self.out / name)
            self._ready.rename(self._moving)
        for name in RESULTS:
            if (self._moving / name).exists():
                (self._moving / name).rename(self.out / name)
        self._discard()

    def _keep_aside(self, path: Path) -> None:
        """Rename what the user has put where a result belongs."""
        if path.exists():
            names = (f"{'your-' * count}{path.name}" for count in itertools.count(1))
            kept = path.rename(next(self.out / n for n in names if not (self.out / n).exists()))
            warn(f"Your {path} is now {kept}.")

    def _retire(self, path: Path) -> None:
        if path.exists():
            shutil.rmtree(old := self.checkpoints / f"old-{path.name}", ignore_errors=True)
            path.rename(old)

    def _discard(self) -> None:
        shutil.rmtree(self._aside, ignore_errors=True)
        if self._begun:
            shutil.rmtree(self.checkpoints.rename(self._aside))
