"""What a model expects of an image."""

import os
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Final, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from sceneadapt.errors import SettingError

PathLike = str | os.PathLike[str]
Rasters = PathLike | Sequence[PathLike]  # Files and folders that make one image together.

# The statistics that timm's ImageNet weights were trained with, in grey levels.
IMAGENET_MEAN = (0.485 * 255, 0.456 * 255, 0.406 * 255)
IMAGENET_DEVIATION = (0.229 * 255, 0.224 * 255, 0.225 * 255)
RGB = ("red", "green", "blue")
NO_GUESS: Final = "none"


class Frozen(BaseModel):
    """A value that is checked when it is made or read, and never changes."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        validate_by_name=True,
        serialize_by_alias=True,
        allow_inf_nan=False,
    )


class BandMeans(Frozen):
    """How the mean of each band varied from one training image to the next.

    Attributes:
        centre: The average image's mean in each of the model's bands.
        covariance: Of those means, `[bands, bands]`.
        limit: The squared Mahalanobis distance within which nearly all training images lay.
    """

    centre: tuple[float, ...]
    covariance: tuple[tuple[float, ...], ...]
    limit: float


class InputSpec(Frozen):
    """The model's input, as learned from the training images. The defaults are 8-bit RGB.

    Attributes:
        size: Images are resized to this many pixels a side.
        dtype: The type of the training files' values.
        source_bands: How many bands the training files had, not counting alpha.
        band_names: Their names, where the files gave any. An unnamed band has an empty one.
        bands: Which of those bands the model sees, counted from 1.
        colours: The places in `bands` of red, green and blue, unless they come first.
        units: For each of `bands`, the scale and the offset that turn a value into a physical
            quantity, where the training files declared them.
        mean: Subtracted from each band inside the model. It also stands in for missing values.
        deviation: Divides each band inside the model.
        value_range: The lowest and the highest value that training saw.
        band_means: Tells when a job's images have another offset or band order.
        nodata: The training files' mark for a missing value, which holds for arrays too.
        guess_margins: Whether a flat black or white margin counts as missing.
        source_side: The side in pixels of a typical training file.
        ground_metres: The ground that a side of a typical training image covered, if known.
        ground_range: The least and the most that they covered, if they differed.
        centred: Whether a label is that of an image's centre, as with shapes on the ground.
        cover: For shapes that give several labels, the percentage of an image that makes one.
    """

    size: int = Field(224, gt=0)
    dtype: str = "uint8"
    source_bands: int = 3
    band_names: tuple[str, ...] = ()
    bands: tuple[int, ...] = (1, 2, 3)
    colours: tuple[int, int, int] | None = None
    units: tuple[tuple[float, float], ...] = ()
    mean: tuple[float, ...] = IMAGENET_MEAN
    deviation: tuple[float, ...] = IMAGENET_DEVIATION
    value_range: tuple[float, float] = (0, 255)
    band_means: BandMeans | None = None
    nodata: float | None = None
    guess_margins: bool = True
    source_side: int | None = None
    ground_metres: float | None = None
    ground_range: tuple[float, float] | None = None
    centred: bool = False
    cover: float | None = None

    @model_validator(mode="after")
    def _one_statistic_a_band(self) -> "InputSpec":
        if not len(self.bands) == len(self.mean) == len(self.deviation):
            raise ValueError("bands, mean and deviation must be equally long")
        return self

    @property
    def shape(self) -> tuple[int, int, int]:
        """The shape of one image as the model takes it."""
        return self.size, self.size, len(self.bands)

    @property
    def array_dtype(self) -> str:
        """The type in which images are held on their way to the model."""
        return "uint8" if self.dtype == "uint8" else "float32"

    @property
    def takes_pictures(self) -> bool:
        """Whether the training files had three 8-bit bands, as a JPEG has."""
        return self.source_bands == 3 and self.dtype == "uint8"


def _read_nodata(value: object) -> object:
    # NaN is always missing, so naming it only turns the guess off.
    named = isinstance(value, str | float) and str(value).strip().casefold()
    return NO_GUESS if named in (NO_GUESS, "off", "nan") else value


Nodata = Annotated[float | Literal["none"], BeforeValidator(_read_nodata)]


class Reading(Frozen):
    """How to read images that differ from the training files.

    Attributes:
        bands: The bands to give the model, counted from 1.
        value_range: The stored values in these images that match the ends of the model's range.
        nodata: A value that marks missing pixels, or `none`. Either turns off the guess that a
            flat margin is missing.
        any_scale: Accept georeferenced images whose ground scale is far from the model's.
    """

    bands: tuple[int, ...] | None = None
    value_range: tuple[float, float] | None = None
    nodata: Nodata | None = None
    any_scale: bool = False

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Reading":
        """Return the reading that a public function's arguments ask for, by these same names."""
        given = {name: options[name] for name in cls.model_fields if name in options}
        try:
            return cls.model_validate(given)
        except ValidationError:
            raise SettingError(f"nodata is {given['nodata']!r}. Give a number, or none.") from None

    def require_fit(self, input_spec: InputSpec) -> None:
        """Refuse options that no image could satisfy."""
        if self.bands is not None and (
            len(self.bands) != len(input_spec.bands) or min(self.bands) < 1
        ):
            raise SettingError(
                f"--bands is {','.join(map(str, self.bands))}, but this model takes "
                f"{len(input_spec.bands)} bands, counted from 1."
            )
        if self.value_range is not None and not self.value_range[0] < self.value_range[1]:
            raise SettingError("--value-range takes LOW,HIGH with LOW below HIGH, such as 0,3000.")


def shrinking_steps(size: int, scale: int) -> list[int]:
    """Return the sides through which bilinear sampling takes a model's input to an exit's scale.

    Past a factor of two, one step would skip pixels, and the aliasing costs a glance over a point
    of accuracy. A last step of exactly a half is a mean of four.
    """
    return [2 * scale, scale] if size > 2 * scale else [scale]
