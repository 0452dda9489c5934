import os

import numpy as np
import pytest
import rasterio.shutil

import sceneadapt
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
        (["train-jpg/1.jpg", "test-jpg/1.jpg"], "look like splits"),
        (["a/1.png", "b/b.zip"], r"Unpack .*b\.zip"),
        (["set.tar.gz"], "Unpack that"),
        (
            [f"{top}/{name}/1.png" for top in ("east", "west") for name in "ab"],
            "look like the classes",
        ),
        (["a/1.png", "b/2.png"], None),
        (["train/a/1.png", "extra/a/1.png"], "'extra', which is not train"),
    ],
)
def test_a_folder_that_is_no_data_set_gets_its_cause(tmp_path, names, message):
    touch(tmp_path, *names)
    with pytest.raises(DataError, match=message or "is empty"):
        sceneadapt.describe_data(tmp_path, progress=False)


@pytest.mark.parametrize(
    ("files", "table", "text"),
    [
        (
            ["a/1.jpg", "b/2.jpg"],
            "t.csv",
            ",Filename,Label,ClassName\n0,a/1.jpg,0,beach\n1,b/2.jpg,1,forest",
        ),
        (
            ["train-jpg/1.jpg", "train-jpg/2.jpg", "test-jpg/1.jpg"],
            "train.csv",
            "image_name,tags\n1,beach\n2,forest",
        ),
        (
            ["images/1.jpg", "images/2.jpg"],
            "labels.csv",
            "id;file_name;category\n7;1.jpg;beach\n8;2.jpg;forest",
        ),
        (
            ["train/1.jpg", "train/2.jpg"],
            "train/_classes.csv",
            "filename, beach, forest\n1.jpg, 1, 0\n2.jpg, 0, 1",
        ),
    ],
)
def test_downloaded_tables_give_class_names_and_find_their_images(tmp_path, files, table, text):
    touch(tmp_path, *files)
    (tmp_path / table).write_text(text)
    (tmp_path / "sample_submission.csv").write_text("id,label\n1,beach")
    expected = [(files[0], "beach", ""), (files[1], "forest", "")]
    assert listing(tmp_path / table, tmp_path) == expected
    if table != "t.csv":  # There the class folders speak for the folder.
        assert listing(tmp_path, tmp_path) == expected


def test_links_fold_no_class_into_another(tmp_path):
    touch(tmp_path, "a/1.png", "b/deep/2.png", "b/3.png")
    (tmp_path / "a/up").symlink_to(tmp_path)
    (tmp_path / "a/across").symlink_to(tmp_path / "b/deep")
    assert [row[1] for row in listing(tmp_path, tmp_path)] == ["a", "b", "b"]
    (tmp_path / "c").symlink_to(tmp_path / "b")
    with pytest.raises(DataError, match="links to one folder"):
        list_scenes(tmp_path)


def test_any_raster_of_gdal_s_is_a_scene_and_other_files_are_counted(geotiff, tmp_path):
    source = geotiff(tmp_path / "data/a/0.tif", np.full((8, 8, 3), 66, "uint8"))
    for name, driver in (
        ("1.img", "HFA"),
        ("2.dat", "ENVI"),
        ("3.pix", "PCIDSK"),
        ("4.vrt", "VRT"),
    ):
        rasterio.shutil.copy(source, source.with_name(name), driver=driver)
    touch(source.parent, "notes.txt", "table.xlsx")
    found = sceneadapt.describe_data(tmp_path / "data", progress=False)
    assert (found.images, len(found.passed_over), found.unreadable) == (5, 2, [])
    with pytest.warns(sceneadapt.SceneAdaptWarning, match="Passed over 2 files"):
        list_scenes(tmp_path / "data")


@pytest.mark.parametrize("pattern", ["{0}/{1}/{1}_{2}.tif", "{0}/{1}_{2}.tif"])
def test_band_files_make_one_scene_and_survive_a_manifest(geotiff, tmp_path, pattern):
    for number, (label, chip) in enumerate((label, chip) for label in "ab" for chip in "vwxyz"):
        for band, side in (("B02", 8), ("B8A", 4), ("B11", 4)):
            geotiff(
                tmp_path / "data" / pattern.format(label, chip, band),
                np.full((side, side, 1), 900 + number, "uint16"),
            )
    sceneadapt.make_manifest(tmp_path / "data", tmp_path / "t.csv", progress=False)
    for data in ("data", "t.csv"):
        found = sceneadapt.describe_data(tmp_path / data, progress=False)
        assert (found.sizes, found.band_names) == ({"8 x 8": 10}, {"B02 B8A B11": 10})
