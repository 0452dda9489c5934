"""Where a model looked: `explain`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sceneadapt.api.answering import make_reading
from sceneadapt.api.classifier import Model, as_classifier
from sceneadapt.core import progress as bars
from sceneadapt.core.explanations import METHODS, Explanation
from sceneadapt.core.outputs import PathLike, require_empty, staged, write_csv
from sceneadapt.core.workers import in_parallel
from sceneadapt.data.images import read_batch
from sceneadapt.data.inputs import Images, list_images
from sceneadapt.data.scenes import Scene
from sceneadapt.errors import SettingError, require_choice, require_no_problems, warn
from sceneadapt.inference.predictor import checked_chunks

_BATCH_PIXELS = 32 * 192**2


class Explaining:
    """Checks every option, then loads TensorFlow and explains images a batch at a time."""

    def __init__(
        self,
        model: Model,
        images: Images,
        *,
        method: str | None = None,
        exit: str | None = None,
        max_accuracy_drop: float | None = None,
        early_exit: bool | None = None,
        bands: Sequence[int] | None = None,
        value_range: tuple[float, float] | None = None,
        nodata: float | str | None = None,
        any_scale: bool = False,
        device: str | None = None,
        progress: bool = True,
    ) -> None:
        classifier = as_classifier(model, device)
        self.pixels, self.reading = (
            classifier.spec.pixels,
            make_reading(bands, value_range, nodata, any_scale),
        )
        self.images, self.progress = list(list_images(images)), progress
        size = max(1, min(32, _BATCH_PIXELS // self.pixels.size**2))
        self.chunks = checked_chunks(self.images, self.pixels, self.reading, size)
        self.failures: list[str] = []
        if method:
            spellings = {name.replace("-", ""): name for name in METHODS}
            method = spellings.get(method.casefold().replace("-", "").replace("_", ""), method)
            require_choice("method", method, METHODS)
        if exit:
            require_choice("exit", exit := exit.casefold(), classifier.spec.exit_names)
        predictor = classifier.at(max_accuracy_drop, early_exit).predictor()

        from sceneadapt.explanation.explainer import Explainer

        self.explainer = Explainer(classifier.network(), predictor, method, exit, classifier.device)

    def batches(self, top: int = 1) -> Iterator[tuple[list[Scene], np.ndarray, list[Explanation]]]:
        """Yield the readable images of each batch, their pixels and their explanations."""
        with bars.showing(self.progress):
            for chunk in bars.counted("Explaining", len(self.images), self.chunks):
                batch = read_batch(chunk, self.pixels, self.reading)
                self.failures += batch.failures.values()
                for row in batch.empty:
                    warn(f"{chunk[row].path or 'An image'} has no data, so it gets no map.")
                if read := [chunk[row] for row in batch.rows]:
                    paths = [scene.path for scene in read]
                    yield read, batch.pixels, self.explainer.explain(batch.pixels, paths, top)


def explain(
    model: Model,
    images: Images,
    out: PathLike | None = None,
    *,
    top: int = 1,
    occlude: bool = False,
    **options: Any,
) -> list[Explanation]:
    """Return an attention map for each image, and write pictures of them if `out` is given.

    Args:
        model: A classifier, or its folder.
        images: As `predict` takes them.
        out: A new folder, for an overlay and a `.npy` of each image, and `explanations.csv`.
        top: How many of the likeliest classes get a map. More than one adds a strip of them.
        occlude: Add a picture of how the map and the answer change as its regions are hidden.
        **options: `method` (`cam`, `grad-cam`, `grad-cam++` or `score-cam`; by default the best
            that is valid for the head), `exit` (by default the one that answered), `device`, and
            those of `Classifier.stream`.

    Raises:
        ImageError: Names every image that could not be used, after the rest have been written.
    """
    if top < 1:
        raise SettingError(f"--top is {top}. Give 1 or more.")
    if out is not None:
        require_empty(Path(out))
    elif occlude:
        raise SettingError("occlude writes pictures, so it needs `out`.")
    work = Explaining(model, images, **options)
    if out is None:
        found = [one for *_, explanations in work.batches(top) for one in explanations]
    else:
        with staged(Path(out)) as draft:
            draft.mkdir()
            found = _write(work, draft, top, occlude)
    require_no_problems(work.failures, found)
    return found


def _write(work: Explaining, folder: Path, top: int, occlude: bool) -> list[Explanation]:
    from sceneadapt.explanation.files import INDEX, Namer, write_explanation
    from sceneadapt.explanation.occlusion import occlude_regions
    from sceneadapt.reports.pictures import as_seen

    name = Namer()

    def jobs() -> Iterator[tuple[str, Scene, Explanation, Any]]:
        for images, batch, explanations in work.batches(top):
            for image, pixels, one in zip(images, batch, explanations, strict=True):
                yield (
                    name(one.path),
                    image,
                    one,
                    occlude_regions(work.explainer, pixels, one) if occlude else [],
                )

    def write(job: tuple[str, Scene, Explanation, Any]) -> tuple[str, Explanation]:
        stem, image, one, occlusions = job
        write_explanation(folder, stem, as_seen(image, work.pixels, work.reading), one, occlusions)
        return stem, one

    written = list(in_parallel(write, jobs()))
    rows = [
        (
            one.path,
            one.label,
            round(one.confidence, 6),
            one.exit,
            one.method,
            one.source,
            one.regions,
            f"{stem}.png",
        )
        for stem, one in written
    ]
    write_csv(
        folder / INDEX,
        [("path", "label", "confidence", "exit", "method", "source", "regions", "overlay"), *rows],
    )
    return [one for _, one in written]
