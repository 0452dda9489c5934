"""What decoding gives: an image's values as they were stored, and what its file says of them."""

from dataclasses import dataclass, replace

import numpy as np

from sceneadapt.data.ground import Place
from sceneadapt.errors import ImageError
from sceneadapt.spec.inputs import PathLike

MAX_VALUES = 300_000_000  # Pixels times bands: 10,000 px a side in RGB.
MAX_BANDS = 1024


@dataclass(frozen=True, slots=True)
class Decoded:
    """An image as it was stored.

    Attributes:
        name: What messages call it.
        values: `[height, width, bands]` in the file's own type.
        band_names: One for each band, or none at all. An unnamed band has an empty one.
        described: Whether someone chose those names. GDAL tags any 8-bit bands as colours.
        units: Each band's declared scale and offset, or none at all.
        nodata: Each band's mark for a missing value, or none at all. NaN where a band has none.
        alpha: Whether the last band holds transparency rather than a measurement.
        masked: Bool `[height, width]`, true where a mask hides the pixel.
        margins: For a window of a raster, the values that the raster's margin may have.
        place: Where it lies on the ground, if the file says.
        grey: Whether its three bands are copies of one.
        widened: Whether the type may be wider than the values were stored in.
    """

    name: str
    values: np.ndarray
    band_names: tuple[str, ...] = ()
    described: bool = False
    units: tuple[tuple[float, float], ...] = ()
    nodata: tuple[float, ...] = ()
    alpha: bool = False
    masked: np.ndarray | None = None
    margins: tuple[float, ...] | None = None
    place: Place | None = None
    grey: bool = False
    widened: bool = False

    def crop(self, rows: slice, columns: slice = slice(None)) -> "Decoded":
        """Return some of its pixels, without copying them. The part has no place."""
        masked = None if self.masked is None else self.masked[rows, columns]
        return replace(self, values=self.values[rows, columns], masked=masked, place=None)

    def select(self, bands: tuple[int, ...]) -> "Decoded":
        """Return some bands, counted from 1. An alpha band that is left out becomes the mask."""
        stored = self.values.shape[-1]
        if len(bands) == stored and bands == tuple(range(1, stored + 1)):
            return self
        masked, places = self.masked, [band - 1 for band in bands]
        if self.alpha and stored not in bands:
            clear = self.values[..., -1] == 0
            masked = clear if masked is None else masked | clear
        return replace(
            self,
            values=self.values.take(places, axis=-1),
            band_names=self.band_names and tuple(self.band_names[i] for i in places),
            units=self.units and tuple(self.units[i] for i in places),
            nodata=self.nodata and tuple(self.nodata[i] for i in places),
            alpha=False,
            masked=masked,
        )


def is_transparency(band: np.ndarray) -> bool:
    """Return whether a band that is tagged as alpha is mostly opaque or clear.

    GDAL gives that tag to any fourth 8-bit band, near-infrared included.
    """
    opaque = np.count_nonzero((band == 255) | (band == 65535))
    return bool(2 * opaque >= np.count_nonzero(band))


def require_small(name: str, width: int, height: int, bands: int) -> None:
    """Refuse an image that is too large to be one scene, before it is decoded."""
    if width * height * bands > MAX_VALUES:
        raise ImageError(
            f"{name} is {width} x {height} px with {bands} bands, over the limit of "
            f"{MAX_VALUES:,} values for one scene. Cut it into tiles, or use `sceneadapt map`."
        )


def damaged(name: PathLike) -> ImageError:
    """Return the error for a file that starts as an image and cannot be read to its end."""
    return ImageError(f"{name} is truncated or damaged. Replace or remove it.")
