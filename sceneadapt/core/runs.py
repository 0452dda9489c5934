"""The run folder: a model with the recipe, split and history that made it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sceneadapt.core.folder import CARD, MODEL_IN_RUN
from sceneadapt.core.outputs import require_writable, scratch_beside, staged
from sceneadapt.errors import OutputError

RECIPE, SPLIT, HISTORY = "recipe.yaml", "split.csv", "history.csv"


def require_free_run(out: Path, overwrite: bool) -> None:
    """Refuse a folder that holds anything, unless it is a run and `overwrite` is set."""
    require_writable(out)
    if (out / MODEL_IN_RUN / CARD).is_file():
        if not overwrite:
            raise OutputError(
                f"{out} already holds a finished run. Choose another --out, or pass --overwrite."
            )
    elif out.exists() and any(not path.name.startswith(".") for path in out.iterdir()):
        raise OutputError(f"{out} already exists and is not a run. Choose a new or empty --out.")


@contextmanager
def writing_run(out: Path, overwrite: bool) -> Iterator[Path]:
    """Yield a folder whose contents move into `out`, the model last, once the block has succeeded.

    An earlier run stays whole until then, and other files that the user keeps in it stay for good.
    """
    with scratch_beside(out / MODEL_IN_RUN) as draft:
        draft.mkdir()
        yield draft
        require_free_run(out, overwrite)  # Another process may have finished here meanwhile.
        for made in sorted(draft.iterdir(), key=lambda path: path.name == MODEL_IN_RUN):
            with staged(out / made.name) as place:
                made.rename(place)
