import itertools
from collections import Counter

import cv2
import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from shapely import box

import sceneadapt
from sceneadapt.data.blocks import overlapping
from sceneadapt.data.copies import record_splits
from sceneadapt.data.preparation import prepare
from sceneadapt.errors import DataError, SceneAdaptWarning, SettingError
from sceneadapt.geo.sources import list_labelled
from sceneadapt.spec.recipe import Recipe


@pytest.fixture
def ground(geotiff, tmp_path):
    values = np.random.default_rng(0).integers(1, 255, (400, 600, 3), np.uint8)
    return geotiff(tmp_path / "ground.tif", values)


def listed(labels, ground, **options):
    return list_labelled(labels, {"imagery": ground, "tile": "40m"} | options)


def corners(scenes):
    return sorted((s.label, s.window.column, s.window.row) for s in scenes)


def test_a_scene_has_the_class_of_its_centre(shapes, ground):
    geometries = [box(100, 100, 160, 120), box(126, 106, 134, 114), shapely.Point(3, 300)]
    found = listed(shapes("a.gpkg", geometries, Class=["field", "pond", "tower"]), ground)
    assert corners(found) == [
        *(("field", 100, 100), ("field", 140, 100), ("pond", 120, 100), ("tower", 0, 290))
    ]
    with rasterio.open(ground) as raster:
        (pond,) = (s.window.read().values for s in found if s.label == "pond")
        assert (pond == np.moveaxis(raster.read(), 0, -1)[100:120, 120:140]).all()


def test_one_huge_polygon_does_not_swamp_its_class(shapes, ground):
    geometries = [box(0, 100, 600, 400), *(box(20 * n, 0, 20 * n + 20, 20) for n in range(25))]
    found = listed(shapes("a.shp", geometries, label=["forest"] * 26), ground)
    assert Counter(Counter(s.shape for s in found).values()) == {25: 1, 1: 25}


def test_shapes_that_cannot_be_used_as_they_are_are_counted_and_named(shapes, ground):
    bow = shapely.Polygon([(0, 0), (40, 40), (40, 0), (0, 40)])
    line = shapely.LineString([(0, 0), (9, 9)])
    geometries = [box(60, 60, 80, 80), bow, box(700, 0, 720, 20), line, None, box(90, 90, 99, 99)]
    with pytest.warns(SceneAdaptWarning) as caught:
        found = listed(shapes("a.gpkg", geometries, label=[*"aaaaa", None]), ground)
    told = "\n".join(str(one.message) for one in caught)
    assert {s.shape for s in found} == {0, 1}
    for fault, ids in (("invalid", 2), ("off the", 3), ("lines", "4, 5"), ("no label", 6)):
        assert any(fault in line and line.endswith(f"are {ids}.") for line in told.splitlines())


def test_the_label_column_is_found_only_when_one_could_be_meant(shapes, ground):
    points = [shapely.Point(30 * n, 50) for n in range(1, 7)]
    columns = {"name": [*"uvwxyz"], "code": [7, 8] * 3, "use": ["farm", "town"] * 3}
    assert {s.label for s in listed(shapes("a.gpkg", points, **columns), ground)} == {
        "farm",
        "town",
    }
    two = shapes("b.gpkg", points, **columns, owner=[*"pppqqq"])
    with pytest.raises(SettingError, match=r"(?s)--label-column.*use \('farm'.*owner"):
        listed(two, ground)
    assert {s.label for s in listed(two, ground, label_column="CODE")} == {"7", "8"}
    with pytest.raises(DataError, match="--imagery"):
        sceneadapt.describe_data(two)


def test_a_label_raster_and_a_table_of_points_give_the_scenes_of_shapes(geotiff, ground, tmp_path):
    classes = np.zeros((100, 150, 1), np.uint8)
    classes[25:30, 25:35], classes[50:55, 50:55] = 3, 9
    coarse = rasterio.Affine(8, 0, 500_000, 0, -8, 4_000_000)
    expected = [("3", 100, 100), ("3", 120, 100), ("9", 200, 200)]
    assert (
        corners(listed(geotiff(tmp_path / "l.tif", classes, transform=coarse), ground)) == expected
    )
    rows = [f"{500_020 + 2 * x};{3_999_980 - 2 * y};{name}" for name, x, y in expected]
    (tmp_path / "points.csv").write_text("\n".join(["Survey of 2020", "X;Y;Class", *rows]))
    assert corners(listed(tmp_path / "points.csv", ground)) == expected


def test_two_commands_lead_from_polygons_to_a_map(scenes, shapes, geotiff, command, tmp_path):
    paths = np.random.default_rng(0).permutation(sorted(scenes.glob("*/*")))
    tiles = np.stack([cv2.imread(str(path))[..., ::-1] for path in paths])
    values = tiles.reshape(18, 20, 32, 32, 3).swapaxes(1, 2).reshape(576, 640, 3)
    ground, names = geotiff(tmp_path / "ground.tif", values), [path.parent.name for path in paths]
    squares = [box(x, y, x + 32, y + 32) for y in range(0, 576, 32) for x in range(0, 640, 32)]
    # Points beside the squares' centres give tiles that straddle two of them.
    points = [shapely.Point(np.add(one.centroid.coords[0], (6, 0))) for one in squares[::3]]
    labels = shapes("labels.gpkg", squares + points, use=names + names[::3])
    options = "--imagery", ground, "--tile", "64m", "--model", "adaptive-tiny", "--epochs", 6
    assert command("train", labels, *options, "--out", tmp_path / "run").returncode == 0

    _, _, outlines, (_, splits, _) = pyogrio.raw.read(tmp_path / "run/split.gpkg")
    covered = [shapely.union_all(shapely.from_wkb(outlines[splits == one])) for one in set(splits)]
    assert [(a & b).area for a, b in itertools.combinations(covered, 2)] == [0, 0, 0]
    tested = sceneadapt.evaluate(tmp_path / "run", labels, imagery=ground, progress=False)
    assert (tested.images, tested.accuracy > 0.75) == ((splits == "test").sum(), True)
    again = {"recipe": tmp_path / "run/recipe.yaml", "imagery": ground, "reuse": True}
    sceneadapt.train(tmp_path / "run/split.gpkg", tmp_path / "run", **again)

    line = "map", tmp_path / "run", ground, "--out", tmp_path / "land.tif", "--labels", labels
    assert "corrected for the model's errors" in command(*line).stdout
    with rasterio.open(tmp_path / "land.tif") as raster:
        mapped = [raster.tags(1).get(f"CLASS_{one}") for one in raster.read(1)[2::4, 2::4].ravel()]
    assert np.mean(np.equal(mapped, names)) > 0.75


def test_real_band_files_and_polygons_need_no_preparation(real_data, tmp_path):
    folder = real_data / "brandenburg"
    options = {"label_column": "fclass", "tile": "160m", "examples": tmp_path / "a.png"}
    found = sceneadapt.describe_data(folder / "landuse.gpkg", imagery=folder, **options)
    assert (len(found.classes), list(found.bands)) == (8, ["13 x uint16"])
    assert cv2.imread(str(tmp_path / "a.png")).std() > 50


def test_a_later_file_corrects_the_ground_that_it_redraws(shapes, ground):
    first = shapes("a.gpkg", [box(100, 100, 160, 120), box(200, 200, 220, 220)], label=["a", "a"])
    later = shapes("b.gpkg", [box(122, 102, 162, 122)], label=["b"])
    assert corners(listed([first, later], ground)) == [
        *(("a", 100, 100), ("a", 200, 200), ("b", 122, 102), ("b", 142, 102))
    ]


def test_added_points_never_test_a_model_on_ground_that_it_started_from(shapes, ground):
    places = np.random.default_rng(0).uniform(20, (580, 380), (400, 2))
    labels = {"label": ["a", "b"] * 200}
    first = prepare(
        listed(shapes("a.gpkg", shapely.points(places[:300]), label=labels["label"][:300]), ground),
        Recipe(),
    )
    record = record_splits(first.scenes, False, None)
    second = prepare(
        listed(shapes("b.gpkg", shapely.points(places), **labels), ground), Recipe(), record
    )
    assert len(second.split("test")) > len(first.split("test"))
    assert not any(overlapping(second.split("test"), second.learned + first.learned))


def test_dissolved_polygons_give_the_scenes_of_their_parts(shapes, ground):
    parts = [box(0, 0, 9, 9), box(100, 50, 160, 70), box(300, 300, 306, 306)]
    apart = listed(shapes("a.gpkg", parts, label=["a"] * 3), ground)
    joined = listed(shapes("b.gpkg", [shapely.MultiPolygon(parts)], label=["a"]), ground)
    assert (corners(joined), len({s.shape for s in joined})) == (corners(apart), 3)
