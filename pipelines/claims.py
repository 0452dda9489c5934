"""Testing a paper's claim against measurements on test images."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from experiment import Trained

HELD, FAILED, UNTOLD = "held", "failed", "cannot be told"
FIGURE = "in a figure"  # What was published, where the text gives no number.
_RESAMPLES, _INTERVAL = 2000, (2.5, 97.5)


@dataclass(frozen=True)
class Claim:
    """A claim in words, the paper's figure for it, ours, and the verdict."""

    text: str
    published: str
    measured: str
    verdict: str


class Count(Claim):
    """A claim that does not depend on how a model was trained."""


def judged(
    text: str, published: str, found: float, low: float, high: float, digits: int = 1
) -> Claim:
    """Judge the claim that a figure is above zero: only a 95% interval on one side decides it."""
    measured = f"{found:+.{digits}f} ({low:+.{digits}f} to {high:+.{digits}f})"
    return Claim(text, published, measured, HELD if low > 0 else FAILED if high < 0 else UNTOLD)


def positive(
    text: str,
    published: str,
    statistic: Callable[[np.ndarray], float],
    units: np.ndarray,
    digits: int = 1,
) -> Claim:
    """Judge a statistic of some rows, with an interval from resampling their `units`.

    A unit is an image, or for a claim about complexity a class: that is what has a level.
    """
    ends = np.nanpercentile(_resampled(statistic, units), _INTERVAL)
    return judged(text, published, statistic(np.arange(len(units))), *ends, digits)


def _resampled(
    statistic: Callable[[np.ndarray], float], units: np.ndarray, seed: int = 0
) -> np.ndarray:
    members = [np.flatnonzero(units == unit) for unit in np.unique(units)]
    draws = np.random.default_rng(seed).integers(len(members), size=(_RESAMPLES, len(members)))
    return np.array([statistic(np.concatenate([members[n] for n in draw])) for draw in draws])


def gain(better: Trained, worse: Trained) -> np.ndarray:
    """Return, for each test image, 100 if only `better` is right and -100 if only `worse` is."""
    if better.test.predictions.paths != worse.test.predictions.paths:
        raise ValueError(f"{better.name} and {worse.name} were tested on different images")
    return 100.0 * better.test.right - 100.0 * worse.test.right


def positive_mean(
    text: str, published: str, values: np.ndarray, classes: np.ndarray | None = None
) -> Claim:
    """Judge the mean of one value an image, resampling their `classes` if those are given."""
    units = np.arange(len(values)) if classes is None else classes
    return positive(text, published, lambda rows: values[rows].mean(), units)


def beats(better: Trained, worse: Trained, published: str) -> Claim:
    """Judge the claim that one model is more accurate than another, in points."""
    return positive_mean(f"{better.name} beats {worse.name}", published, gain(better, worse))


def greater_where_complex(
    text: str,
    published: str,
    values: np.ndarray,
    truth: np.ndarray,
    levels: np.ndarray,
    digits: int = 1,
) -> Claim:
    """Judge the claim that a value's mean is greater on images of high complexity than of low."""
    high, low = levels[truth] == "high", levels[truth] == "low"
    highs = _resampled(lambda rows: values[high][rows].mean(), truth[high])
    lows = _resampled(lambda rows: values[low][rows].mean(), truth[low], seed=1)
    ends = np.percentile(highs - lows, _INTERVAL)
    return judged(text, published, values[high].mean() - values[low].mean(), *ends, digits)


def counted(text: str, published: str, measured: str, true: bool) -> Claim:
    """Judge a claim that is a matter of counting."""
    return Count(text, published, measured, HELD if true else FAILED)
