"""The real builders, on small archives in the layout of the real ones."""

import shutil

import numpy as np
import pytest
from PIL import Image

import sceneadapt
from sceneadapt.data.decoding import decode
from sceneadapt.data.sources import list_scenes
from sceneadapt.errors import DataError

# Each set's folder inside its archive, two of its classes, and its images' type and side.
SETS = {
    "eurosat": ("2750", ("Forest", "River"), "jpg", 64),
    "uc_merced": ("UCMerced_LandUse/Images", ("beach", "river"), "tif", 256),
    "resisc45": ("NWPU-RESISC45", ("beach", "island"), "jpg", 256),
}


@pytest.fixture
def tfds(monkeypatch, tmp_path):
    import tensorflow_datasets as tfds

    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
    return tfds


@pytest.mark.parametrize("name", SETS)
def test_a_builder_s_images_arrive_under_their_class_names(tfds, monkeypatch, tmp_path, name):
    root, classes, suffix, side = SETS[name]
    for shade, label in enumerate(classes):
        (tmp_path / "archive" / root / label).mkdir(parents=True)
        for number in range(3):
            image = Image.new("RGB", (side, side), (200 * shade, 40 * number, 9))
            image.save(tmp_path / "archive" / root / label / f"{label}_{number}.{suffix}")
    archive = shutil.make_archive(tmp_path / "archive", "zip", tmp_path / "archive")
    monkeypatch.setattr(tfds.download.DownloadManager, "download", lambda *_: archive)
    monkeypatch.setattr(
        tfds.download.DownloadManager, "download_and_extract", lambda self, _: self.extract(archive)
    )
    if name == "resisc45":
        with pytest.raises(DataError, match="downloaded by hand"):
            list_scenes("tfds:resisc45")
        shutil.copytree(
            tmp_path / "archive", tmp_path / "tfds/downloads/manual", dirs_exist_ok=True
        )
    found = sceneadapt.describe_data(f"tfds:{name}", progress=False)
    assert (found.splits, found.sizes) == (
        {"unsplit": dict.fromkeys(classes, 3)},
        {f"{side} x {side}": 6},
    )
    for scene in list_scenes(f"tfds:{name}"):
        assert np.isclose(
            decode(scene).values[..., 0].mean(), 200 * classes.index(scene.label), atol=3
        )


def test_all_of_eurosat_s_bands_arrive_with_their_names(tfds, monkeypatch, geotiff, tmp_path):
    folder = tmp_path / "archive/ds/images/remote_sensing/otherDatasets/sentinel_2/tif"
    for label in ("Forest", "River"):
        geotiff(folder / label / f"{label}_1.tif", np.full((64, 64, 13), range(1, 14), "uint16"))
    monkeypatch.setattr(
        tfds.download.DownloadManager, "download_and_extract", lambda *_: tmp_path / "archive"
    )
    decoded = decode(list_scenes("tfds:eurosat/all")[0])
    assert (decoded.band_names[3], decoded.values[0, 0, 3], decoded.band_names[12]) == (
        "B04",
        4,
        "B8A",
    )


def test_an_unknown_name_suggests_known_ones(tfds):
    with pytest.raises(DataError, match="no set 'eurosatt'"):
        list_scenes("tfds:eurosatt")


def test_a_set_of_several_labels_keeps_names_that_hold_commas(tfds):
    names, given = ["Beaches, dunes, sands", "Sea and ocean"], [[0, 1], [1], []]

    class SeveralLabels(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            labels = tfds.features.Sequence(tfds.features.ClassLabel(names=names))
            features = tfds.features.FeaturesDict(
                {"image": tfds.features.Image(), "labels": labels}
            )
            return tfds.core.DatasetInfo(
                builder=self, features=features, supervised_keys=("image", "labels")
            )

        def _split_generators(self, _):
            return {"train": self._generate_examples()}

        def _generate_examples(self):
            for number, labels in enumerate(given):
                yield number, {"image": np.full((8, 8, 3), number, "uint8"), "labels": labels}

    found = {decode(s).values[0, 0, 0]: s.labels for s in list_scenes("tfds:several_labels")}
    assert found == {0: tuple(names), 1: (names[1],), 2: ()}
