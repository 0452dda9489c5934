"""What decoding a file gives: its values as they were stored, or an error that names it."""

from dataclasses import dataclass

import numpy as np

from sceneadapt.core.outputs import PathLike
from sceneadapt.errors import ImageError


@dataclass(frozen=True, slots=True)
class Decoded:
    """An image as it was stored.

    Attributes:
        name: What messages call it.
        values: `[height, width, bands]` in the file's own type. Colour is in RGB order.
        nodata: The value that marks a missing measurement, if any.
        alpha: Whether the file calls its last band alpha. GDAL says so of any fourth 8-bit band,
            near-infrared included, so this is a hint: see `has_alpha`.
        masked: Bool `[height, width]`, true where a stored mask hides the pixel.
        ground_metres: The ground that a side covers, if the file says.
        widened: Whether the type may be wider than the values were stored in.
    """

    name: str
    values: np.ndarray
    nodata: float | None = None
    alpha: bool = False
    masked: np.ndarray | None = None
    ground_metres: float | None = None
    widened: bool = False

    def has_alpha(self) -> bool:
        """Whether the last band holds transparency rather than a measurement."""
        if not self.alpha:
            return False
        band = self.values[..., -1]
        opaque = np.count_nonzero((band == 255) | (band == 65535))
        return bool(2 * opaque >= np.count_nonzero(band))


def damaged(name: PathLike) -> ImageError:
    """Return the error for a file that starts as an image and cannot be read to its end."""
    return ImageError(f"{name} is truncated or damaged. Replace or remove it.")
