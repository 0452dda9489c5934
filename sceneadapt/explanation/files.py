"""Writing an image's explanation as pictures and an array."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sceneadapt.data.scenes import Scene
from sceneadapt.explanation.explainer import Explained, Explainer
from sceneadapt.explanation.occlusion import occlude_regions
from sceneadapt.parallel import in_parallel
from sceneadapt.reports.overlays import blanked, captioned, in_a_row, panel
from sceneadapt.reports.pictures import as_picture, encode
from sceneadapt.spec.explanations import Explanation
from sceneadapt.spec.inputs import Reading
from sceneadapt.spec.model import LABEL_SEPARATOR
from sceneadapt.storage.outputs import write_csv

_COLUMNS = ("path", "label", "confidence", "exit", "method", "source", "regions")


def write_explanations(
    folder: Path,
    explainer: Explainer,
    batches: Iterable[Explained],
    reading: Reading,
    occlude: bool,
) -> list[Explanation]:
    """Write each image's files and a table of them all into a new folder."""
    folder.mkdir()
    counts: dict[str, int] = {}
    jobs = (
        (
            _unused_stem(one.path, counts),
            scene,
            one,
            occlude_regions(explainer, image, one) if occlude else [],
        )
        for batch in batches
        for scene, image, one in zip(*batch, strict=True)
    )

    def write(job: tuple[str, Scene, Explanation, Any]) -> tuple[str, Explanation]:
        stem, scene, one, occlusions = job
        _write_one(
            folder,
            stem,
            as_picture(scene, explainer.classifier.spec.input, reading),
            one,
            occlusions,
        )
        return stem, one

    written = list(in_parallel(write, jobs))
    rows = [
        [
            *(getattr(one, name) for name in _COLUMNS),
            f"{stem}.png",
            one.status,
            LABEL_SEPARATOR.join(one.labels),
        ]
        for stem, one in written
    ]
    write_csv(folder / "explanations.csv", [(*_COLUMNS, "overlay", "status", "mapped"), *rows])
    return [one for _, one in written]


def _unused_stem(path: str, counts: dict[str, int]) -> str:
    """Return a file's stem, numbered if `counts` shows that it has been given out before."""
    base = stem = (Path(path).stem or "array").replace(".", "_").replace("*", "")[:60]
    while stem.casefold() in counts:
        counts[base.casefold()] += 1
        stem = f"{base}-{counts[base.casefold()]}"
    counts[stem.casefold()] = 1
    return stem


def _write_one(
    folder: Path,
    stem: str,
    picture: np.ndarray,
    explanation: Explanation,
    occlusions: Sequence[tuple[np.ndarray, Explanation]],
) -> None:
    """Write the overlay, the raw maps, and any strips of the top classes and of occlusions."""
    panels = [panel(picture, explanation, rank) for rank in range(len(explanation.labels))]
    pictures = {"": panels[0]}
    if len(panels) > 1:
        pictures[".top"] = in_a_row([picture, *panels])
    if occlusions:
        seen = [
            in_a_row(
                [
                    captioned(shown := blanked(picture, mask), f"{number} hidden"),
                    panel(shown, after),
                ]
            )
            for number, (mask, after) in enumerate(occlusions, 1)
        ]
        pictures[".occluded"] = np.vstack([in_a_row([picture, panels[0]]), *seen])
    for kind, values in pictures.items():
        (folder / f"{stem}{kind}.png").write_bytes(encode(values, ".png"))
    np.save(folder / f"{stem}.npy", explanation.maps)
