"""Taking a model elsewhere: `export`."""

from pathlib import Path

from sceneadapt.api.classifier import Model, as_classifier
from sceneadapt.core import progress as bars
from sceneadapt.core.outputs import PathLike, require_writable
from sceneadapt.errors import require_choice

FORMATS = ("savedmodel",)


def export(
    model: Model,
    out: PathLike,
    *,
    format: str = "savedmodel",
    max_accuracy_drop: float | None = None,
    early_exit: bool | None = None,
    device: str | None = None,
    progress: bool = True,
) -> Path:
    """Export a model into the next numbered folder of `out`, and return that folder.

    The budget is fixed in the export. It takes its number only after it has given the same answers
    as `predict` on `device`, so earlier versions and a server that watches `out` are safe.
    """
    require_choice("format", format.casefold(), FORMATS)
    require_writable(Path(out))
    classifier = as_classifier(model, device)
    predictor = classifier.at(max_accuracy_drop, early_exit).predictor()

    from sceneadapt.exporting.versions import publish_saved_model

    with bars.showing(progress):
        return publish_saved_model(classifier.network(), predictor, Path(out))
