"""Every error and warning that sceneadapt raises on purpose. Each says what to do next."""

import importlib
import os
import sys
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

from sceneadapt.redaction import redacted

_MOST_NAMED = 1000


class SceneAdaptError(Exception):
    """The root of them all. The command line prints its message and exits with status 2."""

    def __init__(self, message: str = "") -> None:
        super().__init__(redacted(message))


class SettingError(SceneAdaptError, ValueError):
    """An option or a recipe value is not one that can be used."""


class DataError(SceneAdaptError, ValueError):
    """A data set or a table cannot be used as it is."""


class ImageError(DataError):
    """An image cannot be read, or does not fit the model."""

    results: Any = None  # From `predict` and `explain`: what they found for the other images.


class ModelError(SceneAdaptError):
    """A model folder or a set of pretrained weights is missing, damaged or too new."""


class OutputError(SceneAdaptError):
    """A result cannot be written where it was asked for."""


class NoRoomError(OutputError):
    """The disk is full."""


class TrainingError(SceneAdaptError):
    """Training cannot go on."""


class ExportError(SceneAdaptError):
    """An export does not give the model's own answers."""


class ServerError(SceneAdaptError):
    """A TF Serving address gave no answer, or not one that can be used."""


class RemoteError(SceneAdaptError):
    """A file at a URL cannot be fetched or stored."""


class ClusterError(SceneAdaptError):
    """A Dask cluster cannot be reached, or cannot do the work."""


class SceneAdaptWarning(UserWarning):
    """A remark about the user's data or settings. The command line prints each one once."""


def warn(message: str) -> None:
    """Issue a `SceneAdaptWarning` from the line of the user's code that called sceneadapt."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(os.path.dirname(__file__) + os.sep):
        frame, level = frame.f_back, level + 1
    warnings.warn(redacted(message), SceneAdaptWarning, stacklevel=level)


def require_choice(setting: str, value: str, choices: Iterable[str]) -> None:
    """Raise `SettingError` unless `value` is one of `choices`."""
    choices = list(choices)
    if value not in choices:
        raise SettingError(f"Unknown {setting} {value!r}. Choose one of: {', '.join(choices)}.")


def require_extra(module: str, extra: str) -> Any:
    """Import a library that only some users need, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise SettingError(
            f"This needs {module}. In sceneadapt's folder, run: pip install '.[{extra}]'"
        ) from error


def require_no_problems(problems: Sequence[str], results: Any = None) -> None:
    """Raise one `ImageError` with all of these messages about files, if there are any."""
    if not problems:
        return
    lines = [f"{len(problems)} images cannot be used:"] * (len(problems) > 1) + [
        *problems[:_MOST_NAMED]
    ]
    if len(problems) > _MOST_NAMED:
        lines.append(f"... and {len(problems) - _MOST_NAMED} more.")
    error = ImageError("\n  ".join(lines))
    error.results = results
    raise error


def listed(items: Iterable[str], most: int = 8) -> str:
    """Return the first few `items` for a message, with a count of the rest."""
    items = list(items)
    rest = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest
