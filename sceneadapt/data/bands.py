"""Band names: what files call their bands, and which of them a model needs."""

import functools
import re
from collections.abc import Sequence

from sceneadapt.data.decoded import Decoded
from sceneadapt.errors import ImageError
from sceneadapt.spec.inputs import RGB, InputSpec, Reading

# In order of wavelength, which is the order in which band files are stacked.
_WORDS = (
    "coastal",
    "blue",
    "green",
    "yellow",
    "red",
    "rededge",
    "nir",
    "swir1",
    "swir2",
    "vv",
    "vh",
)
_SPELLINGS = {
    **{"r": "red", "g": "green", "b": "blue", "swir16": "swir1", "swir22": "swir2"},
    **dict.fromkeys(("nearinfrared", "nearir", "infrared", "nir08", "nir1"), "nir"),
}
_NUMBERED = r"(?<![a-z0-9])(?:b|band)[ _]?0?(8a|1[0-6]|[1-9])(?![a-z0-9])"
_LANDSAT_TM = {"b1", "b2", "b3", "b4", "b5", "b7"}


def band_key(name: str) -> str:
    """Return what the spellings of one band share: `B04`, `SR_B4` and `B4 (665 nm)` are `b4`."""
    name = name.strip().casefold()
    word = re.sub(r"[\W_]+|band", "", re.sub(_NUMBERED + r"|\(?\d+ ?nm\)?", "", name))
    if (word := _SPELLINGS.get(word, word)) in _WORDS:
        return word
    return f"b{number[1]}" if (number := re.search(_NUMBERED, name)) else name


def band_order(name: str) -> float | None:
    """Return a band's place among a sensor's, or None if the name is not a band's."""
    key = band_key(name)
    if number := re.fullmatch(r"b(\d\d?)(a?)", key):
        return int(number[1]) + 0.5 * bool(number[2])
    return 100 + _WORDS.index(key) if key in _WORDS else None


@functools.lru_cache(256)
def are_informative(names: tuple[str, ...]) -> bool:
    """Return whether names say what bands measure. `b1`, `b2`, `b3` only count them."""
    counting = [f"b{number}" for number in range(1, len(names) + 1)]
    if len(names) <= 4 and list(map(band_key, names)) == counting:
        return False
    return any(band_order(name) for name in names)


def _meanings(names: tuple[str, ...]) -> list[tuple[str, str]]:
    """Return each band's key, and the colour that it is, if any."""
    keys = [band_key(name) for name in names]
    # Sentinel-2 and Landsat 8 and 9 have a coastal band before blue. Earlier Landsats have none.
    earlier = set(keys) in (_LANDSAT_TM, {"b1", "b2", "b3"})
    numbers = ("b3", "b2", "b1") if earlier else ("b4", "b3", "b2")
    colours = dict(zip(RGB, RGB, strict=True)) | dict(zip(numbers, RGB, strict=True))
    return [(key, colours.get(key, "") if are_informative(names) else "") for key in keys]


def find_colours(names: tuple[str, ...], count: int) -> tuple[int, ...] | None:
    """Return the red, green and blue bands, counted from 1, or None if they are not all known."""
    if not any(names) and count in (12, 13):
        return 4, 3, 2  # Sentinel-2, with or without its cirrus band, wherever B8A is put.
    colours = [colour for _, colour in _meanings(names)]
    return tuple(colours.index(one) + 1 for one in RGB) if set(RGB) <= set(colours) else None


@functools.lru_cache(256)
def match_names(
    known: tuple[str, ...], wanted: tuple[int, ...], given: tuple[str, ...]
) -> tuple[int, ...] | None:
    """Return the `given` bands that stand for the `wanted` ones of `known`, or None if some lack.

    All are counted from 1. Unnamed bands pair up in order, between files with as many bands.
    """
    ours, theirs = _meanings(known), _meanings(given)
    places: dict[int, int] = {}
    for part in (0, 1):
        for own, meaning in enumerate(ours):
            free = (i for i, other in enumerate(theirs) if other[part] == meaning[part] != "")
            taken = set(places.values())
            if own not in places and (fits := [i for i in free if i not in taken]):
                places[own] = fits[0]
    if places and len(known) == len(given):
        unnamed = [own for own, name in enumerate(known) if not name]
        places |= zip(unnamed, sorted({*range(len(given))} - {*places.values()}), strict=False)
    if not all(band - 1 in places for band in wanted):
        return None
    return tuple(places[band - 1] + 1 for band in wanted)


def choose_bands(decoded: Decoded, input_spec: InputSpec, reading: Reading) -> tuple[int, ...]:
    """Return the bands of an image that a model takes, counted from 1.

    The user's choice comes first, then the bands' names, then their order.
    """
    stored = decoded.values.shape[-1]
    if reading.bands:
        if max(reading.bands) > stored:
            raise ImageError(
                f"{decoded.name} has {stored} bands, but --bands asks for band "
                f"{max(reading.bands)}."
            )
        return reading.bands
    # A measured band that happens to be all black or white looks like alpha.
    count = stored if stored == input_spec.source_bands else stored - decoded.alpha
    if input_spec.source_bands == 3 and (count == 1 or decoded.grey):
        if input_spec.takes_pictures or len(set(input_spec.mean)) == 1 < len(input_spec.mean):
            return (1,) * len(input_spec.bands)
        raise _misfit(decoded, "1 band", "3", 1, input_spec)
    known, given = input_spec.band_names, decoded.band_names[:count]
    if known and given:
        if found := match_names(known, input_spec.bands, given):
            return found
        if decoded.described and are_informative(known) and are_informative(given):
            wanted = _names([known[band - 1] for band in input_spec.bands])
            raise _misfit(decoded, f"the bands {_names(given)}", wanted, count, input_spec)
    if count != input_spec.source_bands:
        has = f"{count} band{'s' * (count > 1)}"
        raise _misfit(decoded, has, str(input_spec.source_bands), count, input_spec)
    return input_spec.bands


def _names(names: Sequence[str]) -> str:
    return ", ".join(name or "(unnamed)" for name in names[:16]) + ", ..." * (len(names) > 16)


def _misfit(
    decoded: Decoded, has: str, needs: str, count: int, input_spec: InputSpec
) -> ImageError:
    wanted = len(input_spec.bands)
    remedy = "Give it images like those that it was trained on."
    if count >= wanted:
        example = (4, 3, 2) if wanted == 3 and count > 4 else range(1, wanted + 1)
        remedy = f"Choose {wanted} with --bands, for example --bands {','.join(map(str, example))}."
    return ImageError(
        f"{decoded.name} has {has}, but this model was trained on images with {needs}. {remedy}"
    )
