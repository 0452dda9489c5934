import os

import pytest

from sceneadapt.data import tables
from sceneadapt.data.sources import list_scenes
from sceneadapt.errors import DataError

CLEAN = [
    ("a/1.png", "forest", "train"),
    ("a/2.png", "forest", "validation"),
    ("b/1.png", "Río", "test"),
]


def listing(data, root):
    return [(os.path.relpath(s.path, root), s.label, s.split) for s in list_scenes(data)]


@pytest.mark.parametrize(
    "text",
    [
        "path,label,split\na/1.png,forest,train\na/2.png,forest,validation\nb/1.png,Río,test\n",
        "\ufeffPath;LABEL;Split\r\na\\1.png;forest;Train\r\na\\2.png;forest;VAL\r\n"
        "b\\1.png;Río;Test\r\n",
        "My scenes, 2026\n\nsplit\tpath\tlabel\t\ntest\tb/1.png\tRío\t\n\t\t\t\n"
        "train\ta/1.png\tforest\t\nvalid\ta/2.png\tforest\t",
        'sep=,\n,"File name", Class ,split\n0, "a/1.png", forest ,train\n'
        "1,a/2.png,forest,dev\n\n,path,label,split\n2,b/1.png,Río,test",
        "path,label,split\ra/1.png,forest,train\ra/1.png,forest,train\ra/2.png\0,Forest,val\rb/1.png,Río,test",
    ],
)
def test_a_manifest_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "m.csv").write_bytes(text.encode())
    assert listing(tmp_path / "m.csv", tmp_path) == CLEAN


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"a.png,forest\n", "no header with the columns path, label"),
        (b"path,label\n", "no rows"),
        (b"path,label\na.png,forest\n\nb.png,\n", "line 4: it has no label"),
        (b"path,label,split\na.png,x,holdout\n", "line 2: the split is 'holdout'"),
        (b"path,label\na,1.png,forest\n", "line 2: it has 3 cells"),
        (b'path,label\n"a.png,forest\nb.png,x\n', "quotes"),
        (b"path,label,Label\na.png,x,y\n", "two columns give the label"),
        ("path,label\na.png,Río".encode("cp1252"), "not UTF-8"),
    ],
)
def test_an_ambiguous_manifest_gets_its_cause(tmp_path, data, message):
    (tmp_path / "m.csv").write_bytes(data)
    with pytest.raises(DataError, match=message):
        list_scenes(tmp_path / "m.csv")


def test_a_huge_manifest_is_refused_unread(tmp_path):
    with (tmp_path / "m.csv").open("wb") as file:
        file.truncate(tables.MAX_TABLE_BYTES + 1)
    with pytest.raises(DataError, match="limit of 256 MB"):
        list_scenes(tmp_path / "m.csv")


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def test_class_folders_skip_litter_and_keep_every_image_type(tmp_path):
    touch(
        tmp_path,
        "set/a/1.JPG",
        "set/a/deep/2.tif",
        "set/森/1.png",
        "set/a/._1.JPG",
        "set/a/Thumbs.db",
    )
    touch(tmp_path, "set/.ipynb_checkpoints/1.png", "__MACOSX/set/a/1.jpg", "README.txt")
    (tmp_path / "set/a/loop").symlink_to(tmp_path / "set/a")
    assert listing(tmp_path, tmp_path / "set") == [
        ("a/1.JPG", "a", ""),
        ("a/deep/2.tif", "a", ""),
        ("森/1.png", "森", ""),
    ]


def test_a_split_folder_may_lack_a_class(tmp_path):
    touch(tmp_path, "Train/a/1.png", "Train/b/1.png", "valid/b/2.png")
    assert [row[1:] for row in listing(tmp_path, tmp_path)] == [
        ("a", "train"),
        ("b", "train"),
        ("b", "validation"),
    ]


def test_a_class_called_train_is_a_class(tmp_path):
    touch(tmp_path, "train/1.png", "harbour/1.png")
    assert [row[1:] for row in listing(tmp_path, tmp_path)] == [("harbour", ""), ("train", "")]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a/1.png", "b/notes.txt"], "No images in .*b"),
        (["1.png"], "images but no class folders"),
        (["seg_train/a/1.png", "seg_test/a/1.png"], "look like splits"),
        (["train/a/1.png", "extra/a/1.png"], "'extra', which is not train"),
    ],
)
def test_a_folder_that_is_no_data_set_gets_its_cause(tmp_path, names, message):
    touch(tmp_path, *names)
    with pytest.raises(DataError, match=message):
        list_scenes(tmp_path)
