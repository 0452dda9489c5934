"""Publishing a SavedModel under the next version number."""

from pathlib import Path

from sceneadapt.core import progress
from sceneadapt.core.outputs import scratch_beside
from sceneadapt.exporting.parity import check_saved_model
from sceneadapt.exporting.saved_model import write_saved_model
from sceneadapt.inference.predictor import Predictor
from sceneadapt.models.assembly import Network


def publish_saved_model(network: Network, predictor: Predictor, base: Path) -> Path:
    """Write, check and only then number an export: TF Serving loads any number at once."""
    with (
        scratch_beside(base / "saved_model") as draft,
        progress.bar("Exporting and checking", 2) as advance,
    ):
        write_saved_model(network, predictor.threshold, draft)
        advance(1)
        check_saved_model(draft, predictor)
        advance(1)
        while True:
            taken = [int(one.name) for one in base.iterdir() if one.name.isdecimal()]
            target = base / str(max(taken, default=0) + 1)
            try:
                return draft.rename(target)
            except OSError:
                if not target.exists():  # Otherwise another export has just taken that number.
                    raise
