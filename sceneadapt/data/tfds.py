"""`tfds:NAME`: a set from tensorflow-datasets, unpacked once into a folder of DATA."""

import contextlib
import os
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from sceneadapt import progress
from sceneadapt.data.decoding import JPEG_START
from sceneadapt.data.scenes import split_named
from sceneadapt.errors import DataError
from sceneadapt.frameworks import import_keras
from sceneadapt.spec.model import LABEL_SEPARATOR
from sceneadapt.storage.outputs import staged, write_csv

PREFIX = "tfds:"
# Builders give bare arrays. EuroSAT's files hold Sentinel-2's bands in order, but for B8A.
_BAND_NAMES = {"eurosat/all": (*(f"B{number:02}" for number in range(1, 13)), "B8A")}


def unpack(name: str) -> Path:
    """Download and prepare a set if need be, and return a folder that is DATA.

    The folder lies beside the set's own files, under `TFDS_DATA_DIR` or `~/tensorflow_datasets`.
    """
    import_keras()
    import tensorflow_datasets as tfds

    try:
        builder = tfds.builder_cls(name.partition("/")[0])(
            config=name.partition("/")[2] or None, data_dir=os.environ.get("TFDS_DATA_DIR")
        )
    except (tfds.core.DatasetNotFoundError, ValueError) as error:
        raise DataError(
            f"tensorflow-datasets has no set {name!r}. Try tfds:eurosat, tfds:uc_merced or "
            "tfds:resisc45."
        ) from error
    image, label = builder.info.supervised_keys or (None, None)
    features = builder.info.features
    several = bool(label) and isinstance(features[label], tfds.features.Sequence)
    classes = label and (features[label].feature if several else features[label])
    if not (
        isinstance(classes, tfds.features.ClassLabel) and len(features[image].shape or ()) == 3
    ):
        raise DataError(f"{PREFIX}{name} does not give classes for each image.")
    folder = Path(f"{builder.data_dir}-scenes")
    if not folder.exists():
        _prepare(builder, name)
        encoded = isinstance(features[image], tfds.features.Image)
        splits = builder.as_dataset(
            decoders={image: tfds.decode.SkipDecoding()} if encoded else None
        )
        # A set that is all `train` has no split of its own, so it is divided like any folder.
        divided = len(splits) > 1 and all(map(split_named, splits))
        total = builder.info.splits.total_num_examples
        with staged(folder) as draft, progress.bar(f"Unpacking {name}", total) as advance:
            bands = _BAND_NAMES.get(f"{builder.name}/{name.partition('/')[2]}")
            rows = [("path", "labels", "split")]
            for split, examples in splits.items():
                for number, example in enumerate(examples.as_numpy_iterator()):
                    stem, numbers = f"{split}_{number:06}", np.ravel(example[label]).tolist()
                    names = [classes.int2str(one) for one in numbers if one >= 0]
                    if several:
                        file = _write(draft / "images" / stem, example[image], bands)
                        # A last mark tells the reader that a comma or a space parts no labels.
                        cell = "".join(one + LABEL_SEPARATOR for one in names or [""])
                        rows.append((f"images/{file.name}", cell, split * divided))
                    elif names:
                        own = draft / (split * divided) / names[0].replace("/", "_")
                        _write(own / stem, example[image], bands)
                    advance(1)
            if several:
                write_csv(draft / "labels.csv", rows)
    return folder


def _prepare(builder: Any, name: str) -> None:
    manual = builder.MANUAL_DOWNLOAD_INSTRUCTIONS
    try:
        with contextlib.redirect_stdout(sys.stderr):
            builder.download_and_prepare()
    except Exception as error:  # Builders raise whatever their downloaders and parsers do.
        if manual:
            place = Path(builder.data_dir_root, "downloads", "manual")
            steps = " ".join(manual.split())
            remedy = f"It must be downloaded by hand, with {place} as manual_dir: {steps}"
        else:
            remedy = "Check the network, or download the images and give their folder."
        reason = str(error).strip().partition("\n")[0]
        raise DataError(f"{PREFIX}{name} could not be prepared ({reason}). {remedy}") from error


def _write(stem: Path, image: bytes | np.ndarray, band_names: tuple[str, ...] | None) -> Path:
    stem.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(image, bytes):
        file = stem.with_suffix(".jpg" if image.startswith(JPEG_START) else ".png")
        file.write_bytes(image)
        return file
    import rasterio

    height, width, bands = image.shape
    with (
        warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning),
        rasterio.open(
            stem.with_suffix(".tif"), "w", "GTiff", width, height, bands, dtype=image.dtype
        ) as out,
    ):
        out.write(np.moveaxis(image, -1, 0))
        if band_names:
            out.descriptions = band_names
    return stem.with_suffix(".tif")
