"""Taking a model elsewhere: `export`."""

from pathlib import Path

from sceneadapt.api.checks import checked
from sceneadapt.api.classifier import DEVICES, Model, as_classifier
from sceneadapt.core import progress as bars
from sceneadapt.core.outputs import PathLike, require_empty, require_writable
from sceneadapt.errors import require_choice

FORMATS = ("savedmodel", "onnx", "litert")


@checked
def export(
    model: Model,
    out: PathLike,
    *,
    format: str = "savedmodel",
    max_accuracy_drop: float | None = None,
    early_exit: bool | None = None,
    device: str = "cpu",
    progress: bool = True,
) -> Path:
    """Export a model with its budget fixed, and return the export's folder.

    A `savedmodel` goes into the next numbered folder of `out`. `onnx` and `litert` go into `out`
    itself, which must be new or empty. An export appears only after it has given the same answers
    as `predict`, so earlier versions and a server that watches `out` are safe. That check runs on
    the CPU whatever `device` is, and the export runs on either.
    """
    require_choice("format", format := format.casefold(), FORMATS)
    (require_writable if format == "savedmodel" else require_empty)(Path(out))
    require_choice("device", device, DEVICES)
    classifier = as_classifier(model, "cpu")
    predictor = classifier.at(max_accuracy_drop, early_exit).predictor()

    from sceneadapt.exporting.portable import publish_portable
    from sceneadapt.exporting.tf_serving import publish_saved_model
    from sceneadapt.models.devices import require_device

    require_device(device)
    with bars.showing(progress):
        if format == "savedmodel":
            return publish_saved_model(classifier.network(), predictor, Path(out))
        return publish_portable(classifier.network(), predictor, Path(out), format)
