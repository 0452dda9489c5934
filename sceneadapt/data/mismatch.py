"""Noticing that a job's images have an offset or a band order that their files do not declare.

Each band's mean over an image is compared with those of the training images. A job is refused only
if most of its images lie far outside them and one simple change brings most of them back. A cloud
is one image among others, and no such change makes ground of it.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from sceneadapt.data.decoded import Decoded
from sceneadapt.data.decoding import decode, fetching
from sceneadapt.data.nodata import is_empty
from sceneadapt.data.reader import conform
from sceneadapt.data.scenes import Scene
from sceneadapt.errors import ImageError, warn
from sceneadapt.spec.inputs import BandMeans, InputSpec, Reading
from sceneadapt.storage.remote import without_query

SAMPLE = 24  # Images of a job.
_FEWEST_TO_REFUSE = 4
_MOST_BANDS = 32  # With more, only each band's own mean and deviation are kept.
_GAIN = 4  # How many times nearer a change must bring the images.
_SENTINEL_OFFSET = 1000  # Of products since January 2022, often declared only in a side file.
_PICTURES = (".jpg", ".jpeg", ".png", ".webp", ".bmp")


def learn_band_means(means: np.ndarray, deviation: np.ndarray) -> BandMeans | None:
    """Describe training images' band means, `[images, bands]`, given their pixels' deviation."""
    count, bands = means.shape
    if bands > _MOST_BANDS:
        return None
    offsets = means - means.mean(axis=0)
    # Few images show few of the ways in which bands vary together.
    shrinkage = min(0.5, 0.005 + bands / count / 4)
    covariance = (1 - shrinkage) * offsets.T @ offsets / count + shrinkage * np.diag(deviation**2)
    limit = np.quantile(_distances(offsets, np.linalg.inv(covariance)), 0.98)
    return BandMeans(
        centre=means.mean(axis=0).tolist(),
        covariance=covariance.tolist(),
        limit=max(limit, 2 * bands + 6),
    )


def _distances(offsets: np.ndarray, precision: np.ndarray) -> np.ndarray:
    return np.sum(offsets @ precision * offsets, axis=-1)


def sample_of(scenes: Sequence[Scene], input_spec: InputSpec) -> Iterator[Decoded]:
    """Yield an even sample of a job's readable scenes, but for pictures, whose bands are known."""
    rows = np.unique(np.linspace(0, len(scenes) - 1, min(SAMPLE, len(scenes))).astype(int))
    known = _PICTURES if input_spec.takes_pictures else ()
    sample = [
        s for row in rows if not without_query((s := scenes[row]).path).casefold().endswith(known)
    ]
    for scene in fetching(sample):
        with suppress(ImageError):
            yield decode(scene, input_spec.size)


def require_like_training(
    sample: Iterable[Decoded], input_spec: InputSpec, reading: Reading
) -> None:
    """Raise `ImageError` if an offset or another band order explains why a job looks strange.

    Options that the user has given are taken at their word. A job of very few images could be
    just odd ones, and gets a warning.
    """
    if reading.bands or reading.value_range:
        return
    rows, named = [], True
    for decoded in sample:
        named &= bool(decoded.band_names and input_spec.band_names)
        step = max(1, min(decoded.values.shape[:2]) // 32)
        try:
            values, gaps = conform(
                decoded.crop(*[slice(None, None, step)] * 2), input_spec, reading
            )
        except ImageError:
            continue
        if not is_empty(gaps):
            present = values.reshape(-1, values.shape[-1]) if gaps is None else values[~gaps]
            rows.append(np.ones(len(present)) @ present / len(present))
    if rows and (cause := _find_cause(np.array(rows), input_spec, named)):
        message = f"These images are far from those that the model learned from. {cause}"
        if len(rows) >= _FEWEST_TO_REFUSE:
            raise ImageError(message)
        warn(message)


def _find_cause(means: np.ndarray, input_spec: InputSpec, named: bool) -> str:
    bands = len(input_spec.bands)
    known = input_spec.band_means or BandMeans(
        centre=input_spec.mean,
        covariance=np.diag(np.square(input_spec.deviation)).tolist(),
        limit=2 * bands + 6,
    )
    centre, precision = np.array(known.centre), np.linalg.inv(known.covariance)

    def distance(changed: np.ndarray) -> float:
        return float(np.median(_distances(changed - centre, precision)))

    if (before := distance(means)) <= known.limit:
        return ""
    causes = []
    if input_spec.dtype != "uint8":
        weights = precision.sum(axis=0) / precision.sum()
        offset = float(f"{np.median((means - centre) @ weights):.2g}")
        if abs(abs(offset) / _SENTINEL_OFFSET - 1) < 0.3:
            offset = _SENTINEL_OFFSET * np.sign(offset)
        causes.append((distance(means - offset), _offset_advice(offset, input_spec)))
    if not named and 1 < bands <= _MOST_BANDS:
        order = _best_order(means, centre, precision)
        causes.append((distance(means[:, order]), _order_advice(order, input_spec)))
    after, advice = min(causes, default=(np.inf, ""))
    return advice if after <= min(known.limit, before / _GAIN) else ""


def _best_order(means: np.ndarray, centre: np.ndarray, precision: np.ndarray) -> list[int]:
    """Return the order of the bands that fits best, by swapping and moving one at a time."""
    bands = len(centre)

    def misfit(order: list[int]) -> float:
        return float(np.log1p(_distances(means[:, order] - centre, precision)).mean())

    def neighbours(order: list[int]) -> Iterator[list[int]]:
        for i, j in itertools.permutations(range(bands), 2):
            swapped, moved = list(order), list(order)
            swapped[i], swapped[j] = order[j], order[i]
            moved.insert(j, moved.pop(i))
            yield from (swapped, moved)

    by_brightness = np.argsort(means.mean(axis=0))[np.argsort(np.argsort(centre))].tolist()
    ends = []
    for order in (list(range(bands)), list(reversed(range(bands))), by_brightness):
        while misfit(better := min(neighbours(order), key=misfit)) < misfit(order):
            order = better
        ends.append(order)
    return min(ends, key=misfit)


def _offset_advice(offset: float, input_spec: InputSpec) -> str:
    low, high = input_spec.value_range
    why = ", as between Sentinel-2 products from before and after January 2022"
    return (
        f"Their values seem to have an offset of about {offset:+g}"
        f"{why if abs(offset) == _SENTINEL_OFFSET else ''}. If so, pass --value-range "
        f"{low + offset:g},{high + offset:g}. To take them as they are, pass --value-range "
        f"{low:g},{high:g}."
    )


def _order_advice(order: list[int], input_spec: InputSpec) -> str:
    now, likely = (
        ",".join(str(input_spec.bands[i]) for i in one) for one in (sorted(order), order)
    )
    return (
        f"Their bands seem to be in another order. Give that with --bands, probably --bands "
        f"{likely}. To take them as they are, pass --bands {now}."
    )
