"""Taking a model elsewhere: `export`."""

from pathlib import Path

from sceneadapt import progress as bars
from sceneadapt.errors import require_choice
from sceneadapt.inference.classifier import DEVICES, Model, as_classifier
from sceneadapt.spec.arguments import checked
from sceneadapt.spec.inputs import PathLike
from sceneadapt.storage.outputs import require_empty, require_writable

FORMATS = ("savedmodel", "onnx", "litert")


@checked
def export(
    model: Model,
    out: PathLike,
    *,
    format: str = "savedmodel",
    max_accuracy_drop: float | None = None,
    early_exit: bool | None = None,
    max_unknown: float | None = None,
    device: str = "cpu",
    progress: bool = True,
) -> Path:
    """Export a model with its budget fixed, and return the export's folder.

    A `savedmodel` goes into the next numbered folder of `out`. `onnx` and `litert` go into `out`
    itself, which must be new or empty. An export appears only after it has given the same answers
    as `predict`, so earlier versions and a server that watches `out` are safe. That check runs on
    the CPU whatever `device` is, and the export runs on either.

    Example:
        >>> sceneadapt.export("runs/first", "serving/scenes")
        PosixPath('serving/scenes/1')
    """
    require_choice("format", format := format.casefold(), FORMATS)
    (require_writable if format == "savedmodel" else require_empty)(Path(out))
    require_choice("device", device, DEVICES)
    classifier = as_classifier(model, locals() | {"device": "cpu"})

    from sceneadapt.models.devices import require_device
    from sceneadapt.serving.portable import publish_portable
    from sceneadapt.serving.tf_serving import publish_saved_model

    require_device(device)
    with bars.showing(progress):
        if format == "savedmodel":
            return publish_saved_model(classifier.network(), classifier, Path(out))
        return publish_portable(classifier.network(), classifier, Path(out), format)
