import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

import sceneadapt
from sceneadapt.data.fingerprints import find_copies, fingerprint, stacked
from sceneadapt.data.manifests import read_manifest


def test_every_view_of_a_copy_saved_again_is_found_and_nothing_else():
    random = np.random.default_rng(0)
    images = [cv2.resize(one, (90, 70)) for one in random.integers(0, 256, (400, 20, 20), np.uint8)]
    copies = [
        cv2.imdecode(
            cv2.imencode(
                ".jpg",
                np.rot90(one[:: 1 - n // 4 % 2 * 2], n).copy(),
                [cv2.IMWRITE_JPEG_QUALITY, 60],
            )[1],
            0,
        )
        for n, one in enumerate(images[:40])
    ]
    pairs = find_copies(*(stacked(list(map(fingerprint, one))) for one in (copies, images)))
    assert pairs.tolist() == [[n, n] for n in range(40)]


def test_evaluate_leaves_out_mirrored_training_images(run, tmp_path):
    for number, scene in enumerate(read_manifest(run / "split.csv")):
        (folder := tmp_path / scene.label).mkdir(exist_ok=True)
        Image.open(scene.path).transpose(number % 7).save(folder / f"{number}.png")
    found = sceneadapt.evaluate(run, tmp_path, progress=False)
    assert (found.images, found.left_out) == (72, 288)


def test_one_image_under_two_labels_is_named(scenes, tmp_path):
    data = shutil.copytree(scenes, tmp_path / "data")
    Image.open(data / "town/town_0007.png").rotate(90).save(data / "river/stray.png")
    with pytest.warns(sceneadapt.SceneAdaptWarning, match=r"stray\.png \(river\) = .*town_0007"):
        sceneadapt.plan_training(data, progress=False)
