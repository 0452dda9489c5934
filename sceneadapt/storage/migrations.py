"""Bringing stored files of an earlier format version up to date, as they are read.

No other module knows of an earlier version. `tests/released` holds files of each.
"""

from typing import Any

import numpy as np

FORMAT_VERSION = 2


def migrate_card(card: dict[str, Any]) -> dict[str, Any]:
    """Return the contents of a `model.json` in today's format, apart from its version number."""
    if card["format_version"] > 1:
        return card
    pixels = card["spec"]["pixels"]
    # Version 1 kept no band names. Three 8-bit bands with no place on the ground were pictures.
    if (pixels["dtype"], pixels["source_bands"], pixels["ground_metres"]) == ("uint8", 3, None):
        pixels["band_names"] = ["red", "green", "blue"]
    card["calibration"]["floors"] = [0] * (len(card["spec"]["exits"]) - 1)
    return card


def migrate_split_record(record: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the contents of a `seen.safetensors` in today's format."""
    if "buffer" in record:
        return record
    # Version 1 kept only digests, so only exact copies of its images can be known.
    record = record | {"buffer": np.zeros(0, np.uint64)}
    return (
        record
        | {"ground": np.zeros((0, 4))}
        | {
            f"{split}_fingerprints": np.zeros((len(digests), 32), np.uint8)
            for split, digests in record.items()
        }
    )


def migrate_identity(identity: dict[str, Any]) -> dict[str, Any]:
    """Return the contents of a `run.json` in today's format."""
    if identity["format_version"] > 1:
        return identity
    settings = {"nodata": None, "ground_metres": None} | identity["settings"]
    return identity | {"format_version": FORMAT_VERSION, "settings": settings}


def has_outdated_checkpoints(identity: dict[str, Any]) -> bool:
    """Return whether an unfinished run's `run.json` is of a network that is no longer trained."""
    return bool(identity["format_version"] == 1 and identity["settings"]["model"] == "adaptive")
