from collections import Counter

import numpy as np
import pytest

from sceneadapt.data.label_lists import Expected
from sceneadapt.data.scenes import NO_FOLD, SPLITS, Scene
from sceneadapt.data.sources import list_scenes
from sceneadapt.data.splits import complete_splits, deal_folds
from sceneadapt.errors import DataError
from sceneadapt.geo.sources import list_labelled

LABELS = [("forest", "water"), ("forest",), ("water",), ()]


def labels_of(tmp_path, text, *expected):
    (tmp_path / "t.csv").write_text(text)
    return [scene.labels for scene in list_scenes(tmp_path / "t.csv", None, Expected(*expected))]


@pytest.mark.parametrize(
    "text",
    [
        "path,labels\n1.jpg,forest;water\n2.jpg,forest\n3.jpg,water\n4.jpg,",
        "Path,Labels\n1.jpg,water ; forest;\n2.jpg,forest;forest\n3.jpg,water\n4.jpg,(none)",
        "path,labels\n1.jpg,forest|water\n2.jpg,forest\n3.jpg,water\n4.jpg",
        'path,labels\n1.jpg,"forest, water"\n2.jpg,forest\n3.jpg,water\n4.jpg,',
        'path;labels\n1.jpg;"forest;water"\n2.jpg;forest\n3.jpg;water\n4.jpg;',
        "path;labels\n1.jpg;forest,water\n2.jpg;forest\n3.jpg;water\n4.jpg;",
        "path,labels\n1.jpg,\"['forest', 'water']\"\n2.jpg,['forest']\n3.jpg,['water']\n4.jpg,[]",
        "path,labels\n1.jpg,forest\n2.jpg,forest\n1.jpg,water\n3.jpg,water\n4.jpg,",
        "path,labels\n1.jpg,forest|water\n2.jpg,forest;\n3.jpg,water\n4.jpg,",
        "path;labels\n1.jpg;('forest', 'water')\n2.jpg;{'forest'}\n3.jpg;('water',)\n4.jpg;()",
        'path;labels\n1.jpg;["f\\u006frest", "water"]\n2.jpg;["forest"]\n3.jpg;["water"]\n4.jpg;[]',
        "image,forest,water\n1.jpg,1,1\n2.jpg,1,0\n3.jpg,0,1\n4.jpg,0,0",
        "image,forest,water\n1.jpg,TRUE,\n1.jpg,,TRUE\n2.jpg,TRUE,\n3.jpg,,TRUE\n4.jpg,,",
    ],
)
def test_every_way_to_write_several_labels_reads_the_same(tmp_path, text):
    assert labels_of(tmp_path, text) == LABELS


@pytest.mark.parametrize(
    ("heading", "cell"),
    [
        ("label", "forest;water"),
        ("tags", "forest water"),
        ("labels", "forest water"),
        ("tags", "forest,water"),
    ],
)
def test_a_cell_that_could_be_either_names_the_setting_which_then_decides(tmp_path, heading, cell):
    text = f'path,{heading}\n1.jpg,"{cell}"\n2.jpg,forest\n3.jpg,water'
    with pytest.raises(DataError, match=r"could be one label or several.*--multilabel"):
        labels_of(tmp_path, text)
    assert labels_of(tmp_path, text, True) == LABELS[:3]
    assert labels_of(tmp_path, text, False) == [(cell,), *LABELS[1:3]]
    assert labels_of(tmp_path, text, None, [cell]) == [(cell,), *LABELS[1:3]]


def test_names_with_spaces_and_commas_stay_whole_or_are_asked_about(tmp_path):
    names = ["dense residential", "sparse residential", "Beaches, dunes, sands", "river"]
    text = "".join(f'\n{n}.jpg,"{name}"' for n, name in enumerate(names))
    assert labels_of(tmp_path, f"path,label{text}") == [(name,) for name in names]
    with pytest.raises(DataError, match="could be one label or several"):
        labels_of(tmp_path, f"path,labels{text}")
    text = "path,labels\n1.jpg,dense forest\n1.jpg,sparse urban\n"
    text += "2.jpg,dense urban\n2.jpg,sparse forest"
    assert labels_of(tmp_path, text)[0] == ("dense forest", "sparse urban")


def test_an_odd_cell_or_a_column_that_may_be_no_label_is_named(tmp_path):
    rows = "".join(f"\n{n}.jpg,{n % 2},{1 - n % 2},{int(n < 9)}" for n in range(20))
    with pytest.raises(DataError, match="but for the column checked"):
        labels_of(tmp_path, f"path,forest,water,checked{rows}")
    with pytest.raises(DataError, match="line 22: road is '2'"):
        labels_of(tmp_path, f"path,forest,water,road{rows}\n20.jpg,1,1,2")


def test_many_images_on_rows_of_different_labels_name_the_setting(tmp_path):
    text = "path,label" + "".join(f"\n{n}.jpg,{name}" for n in range(12) for name in LABELS[0])
    with pytest.raises(DataError, match=r"12 images have rows of different.*--multilabel"):
        labels_of(tmp_path, text)
    assert labels_of(tmp_path, text, True) == LABELS[:1] * 12


def test_arrays_take_lists_of_names_or_rows_of_marks():
    images = np.zeros((3, 8, 8, 3), "uint8")
    for given, expected in (
        ([["b", "a"], "a", []], [("a", "b"), ("a",), ()]),
        ([[1, 1, 0], [0, 0, 1], [0, 0, 0]], [("0", "1"), ("2",), ()]),
    ):
        assert [s.labels for s in list_labelled(images, {"labels": given})] == expected
    assert not list_labelled(images, {"labels": np.eye(3, dtype=int).tolist()})[0].multilabel


@pytest.mark.parametrize("seed", range(5))
def test_splits_and_folds_keep_rare_labels_on_every_side(seed):
    random = np.random.default_rng(seed)
    names = [[f"common{n}" for n in range(4) if random.random() < 0.4] for _ in range(300)]
    for rare in range(10):
        for row in random.choice(300, 4, replace=False):
            names[row].append(f"rare{rare}")
    scenes = [Scene(str(n), digest=n).with_labels(own) for n, own in enumerate(names)]
    dealt = complete_splits(scenes, range(300), (3, 1, 1), seed)
    counts = Counter((name, scene.split) for scene in dealt for name in scene.labels)
    assert all(counts[f"rare{rare}", split] for rare in range(10) for split in SPLITS)
    assert 170 <= sum(scene.split == "train" for scene in dealt) <= 190
    folds = deal_folds(scenes, range(300), [True] * 300, 4, seed)
    assert NO_FOLD not in folds
    for rare in range(10):
        assert len({f for f, s in zip(folds, scenes, strict=True) if f"rare{rare}" in s.labels}) > 2
