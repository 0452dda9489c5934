import shutil

import cv2
import pytest

import sceneadapt
from sceneadapt.errors import ImageError


def test_it_finds_bad_files_and_copies_in_other_formats(picture, tmp_path):
    values = picture(tmp_path / "a/1.png", 10, 20)
    picture(tmp_path / "b/2.jpg")
    cv2.imwrite(str(tmp_path / "b/copy.tif"), values[..., ::-1])
    (tmp_path / "b/bad.png").touch()
    found = sceneadapt.describe_data(tmp_path, progress=False)
    assert (found.classes, found.sizes, found.bands) == (
        {"a": 1, "b": 2},
        {"20 x 10": 2, "12 x 12": 1},
        {"3 x uint8": 3},
    )
    assert [[one["label"] for one in copies] for copies in found.duplicates] == [["a", "b"]]
    assert "bad.png is empty" in repr(found)


def test_training_names_the_files_of_another_depth(scenes, geotiff, tmp_path):
    data = shutil.copytree(scenes, tmp_path / "data")
    geotiff(data / "town/deep.tif", cv2.imread(str(data / "town/town_0000.png")).astype("uint16"))
    with pytest.raises(
        ImageError, match=r"deep\.tif has 3 bands of uint16, but most images have 3 of uint8"
    ):
        sceneadapt.train(data, tmp_path / "run", progress=False)
