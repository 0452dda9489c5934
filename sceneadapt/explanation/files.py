"""Writing an image's explanation as pictures and an array."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sceneadapt.core.explanations import Explanation
from sceneadapt.reports.overlays import blanked, captioned, in_a_row, panel
from sceneadapt.reports.pictures import encode

INDEX = "explanations.csv"


class Namer:
    """Gives each image a stem of its own, even where files in two folders share a name."""

    def __init__(self) -> None:
        self._counts: dict[str, int] = {}

    def __call__(self, path: str) -> str:
        """Return the file's stem, numbered if it has been given out before."""
        base = stem = (Path(path).stem or "array").replace(".", "_")[:60]
        while stem.casefold() in self._counts:
            self._counts[base.casefold()] += 1
            stem = f"{base}-{self._counts[base.casefold()]}"
        self._counts[stem.casefold()] = 1
        return stem


def write_explanation(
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
