import json
from xml.etree import ElementTree

import cv2
import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from hypothesis import given
from hypothesis import strategies as st

import sceneadapt
from sceneadapt.errors import ImageError, OutputError, SceneAdaptError
from sceneadapt.geo import strips
from sceneadapt.geo.grid import Axis, Grid, summed


@pytest.fixture(scope="module")
def tiles(scenes):
    paths = np.random.default_rng(0).permutation(sorted(scenes.glob("*/*")))[:35]
    tiles = np.stack([cv2.imread(str(path))[..., ::-1] for path in paths])
    tiles[17] = 200, 30, 30  # Like none of the classes.
    return tiles


@pytest.fixture(scope="module")
def mosaic(tiles):
    return tiles.reshape(5, 7, 32, 32, 3).swapaxes(1, 2).reshape(160, 224, 3)


def map_scene(*arguments, **options):
    side_by_side = {"stride": "64m"} if "stride" not in options else {}
    return sceneadapt.map_scene(*arguments, progress=False, **side_by_side | options)


@pytest.mark.parametrize("window_bytes", [2**24, 7_000])
def test_a_mosaic_maps_to_predict_s_labels_at_the_right_coordinates(
    trained, tiles, mosaic, geotiff, tmp_path, monkeypatch, window_bytes
):
    monkeypatch.setattr(strips, "WINDOW_BYTES", window_bytes)
    monkeypatch.setattr(strips, "CACHE_BYTES", window_bytes)
    made = map_scene(
        trained(),
        geotiff(tmp_path / "in.tif", mosaic),
        tmp_path / "map.tif",
        geojson=True,
        gpkg=True,
    )
    expected = trained().predict(tiles)
    centres = [
        (500_032 + 64 * column, 3_999_968 - 64 * row) for row in range(5) for column in range(7)
    ]
    with rasterio.open(tmp_path / "map.tif") as raster:
        assert (raster.crs, raster.res, raster.nodata) == ("EPSG:32633", (64, 64), 255)
        assert raster.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        classes, confidences, exits = np.array(list(raster.sample(centres))).T
        assert [raster.tags(1).get(f"CLASS_{value}", "") for value in classes] == expected.labels
        assert str(classes[17]) == raster.tags(1)["UNKNOWN"] == "254"
    unknown = next(row for row in made.areas if row[1] == "(unknown)")
    assert unknown[2] == expected.statuses.count("unknown")
    np.testing.assert_allclose(confidences / 100, expected.confidences, atol=0.006)
    assert (exits == expected.exit_indices).all()
    assert sum(row[4] for row in made.areas) == pytest.approx(35 * 0.064**2, rel=2e-3)
    assert [
        one.get("label") for one in ElementTree.parse(tmp_path / "map.qml").iter("paletteEntry")
    ] == [*made.classes, "(unknown)"]
    polygons = json.loads((tmp_path / "map.geojson").read_text())["features"]
    assert {one["properties"]["class"] for one in polygons} == {
        label or "(unknown)" for label in expected.labels
    }
    assert polygons[0]["geometry"]["coordinates"][0][0] == pytest.approx([15, 36.145], abs=0.01)
    meta, _, outlines, (_, _, metres, sure) = pyogrio.raw.read(tmp_path / "map.polygons.gpkg")
    assert (meta["crs"], len(outlines)) == ("EPSG:32633", len(polygons))
    np.testing.assert_allclose(metres, shapely.area(shapely.from_wkb(outlines)), rtol=2e-3)
    assert np.average(sure, weights=metres) == pytest.approx(expected.confidences.mean(), abs=0.005)


@pytest.mark.parametrize("marked_by", ["nodata", "alpha", "mask"])
def test_empty_cells_stay_empty_and_are_not_run(
    trained, mosaic, geotiff, tmp_path, monkeypatch, marked_by
):
    values = np.maximum(mosaic[:150, :210], 1)
    valid = np.full(values.shape[:2], 255, np.uint8)
    valid[:, :70] = 0
    path = {
        "nodata": lambda: geotiff(tmp_path / "in.tif", values * (valid[..., None] > 0), nodata=0),
        "alpha": lambda: geotiff(tmp_path / "in.tif", np.dstack([values, valid])),
        "mask": lambda: geotiff(tmp_path / "in.tif", values),
    }[marked_by]()
    if marked_by == "mask":
        with rasterio.open(path, "r+") as raster:
            raster.write_mask(valid)
    run, counts = trained().segments["low"], []
    monkeypatch.setitem(
        trained().segments, "low", lambda known: counts.append(len(known["pixels"])) or run(known)
    )
    map_scene(trained(), path, tmp_path / "map.tif")
    with rasterio.open(tmp_path / "map.tif") as raster:
        assert (raster.read() == 255).all(axis=0).tolist() == [[True] * 2 + [False] * 5] * 5
    assert sum(counts) == 25


@given(st.integers(1, 300), st.integers(1, 64), st.integers(1, 64))
def test_cells_cover_the_raster_and_tiles_are_centred_wherever_they_fit(length, a, b):
    grid = Axis(length, max(a, b), min(a, b))
    cells = [grid.cell(row) for row in range(grid.cells)]
    assert [pixel for cell in cells for pixel in range(cell.start, cell.stop)] == list(
        range(length)
    )
    for row, cell in enumerate(cells):
        tile = grid.tile_of(row)
        assert 0 <= tile.start <= cell.start < cell.stop <= tile.stop <= length
        assert tile.stop - tile.start == min(grid.tile, length)
        if tile.start > 0 and tile.stop < length:
            assert abs(tile.start + tile.stop - cell.start - cell.stop) <= 1


def test_overlapping_tiles_count_by_how_much_of_a_cell_they_cover():
    tiles = np.zeros((3, 3, 2), np.float32)
    tiles[..., 0] = 1
    tiles[1, 1] = 0, 1
    sums = np.array(list(summed(tiles, Grid(*[Axis(96, 64, 32)] * 2))))
    means = sums / sums.sum(axis=-1, keepdims=True)
    np.testing.assert_allclose(means[:2, :2, 1], [[1 / 9, 1 / 6], [1 / 6, 1 / 4]], atol=1e-6)


def test_a_failure_leaves_nothing_and_the_source_is_never_replaced(
    trained, mosaic, geotiff, tmp_path
):
    source = geotiff(tmp_path / "in.tif", mosaic.astype("uint16") * 20)
    with pytest.raises(ImageError, match="--value-range"):
        map_scene(trained(), source, tmp_path / "map.tif")
    with pytest.raises(OutputError, match="one of the inputs"):
        map_scene(trained(), source, source, overwrite=True)
    assert list(tmp_path.iterdir()) == [source]


def test_multispectral_scenes_train_export_and_map_at_their_own_ground_size(
    scenes, mosaic, geotiff, tmp_path
):
    def widened(rgb):
        return np.dstack([rgb, 255 - rgb[..., :1], rgb[..., 1:2] // 2]).astype("float32") * 30

    for path in scenes.glob("*/*"):
        values = widened(cv2.imread(str(path))[..., ::-1])
        values[:2, :3], values[9, 9, 4] = -9999, np.nan
        geotiff(tmp_path / "data" / path.parent.name / f"{path.stem}.tif", values, nodata=-9999)
    model = sceneadapt.train(
        tmp_path / "data",
        tmp_path / "run",
        model="adaptive-tiny",
        bands=(5, 1, 3, 4),
        epochs=4,
        progress=False,
    )
    assert model.spec.input.value_range[0] >= 0
    assert model.spec.input.ground_metres == pytest.approx(64, rel=1e-3)
    assert sceneadapt.evaluate(model, tmp_path / "data", progress=False).accuracy > 0.8
    assert sceneadapt.export(model, tmp_path / "serving", progress=False).name == "1"
    finer = geotiff(
        tmp_path / "in.tif",
        widened(mosaic),
        transform=rasterio.Affine(1, 0, 500_000, 0, -1, 4_000_000),
    )
    assert map_scene(model, finer, tmp_path / "map.tif").tile == 64
    coarse = geotiff(
        tmp_path / "in.tif",
        widened(mosaic),
        transform=rasterio.Affine(30, 0, 500_000, 0, -30, 4_000_000),
    )
    with pytest.raises(SceneAdaptError, match=r"pixels of 30 m.*64 m in pixels of 2 m"):
        map_scene(model, coarse, tmp_path / "other.tif")
    with pytest.raises(ImageError, match="--any-scale"):
        model.predict(coarse)
    assert (
        map_scene(
            model, coarse, tmp_path / "other.tif", tile="0.96km", stride=32, any_scale=True
        ).tile
        == 32
    )


@pytest.mark.parametrize(
    ("name", "refusal", "remedy"),
    [
        ("aerial_2048", None, {}),
        ("aerial_alpha", None, {}),
        ("landsat_nodata", None, {}),
        ("uint16_rgb", "--value-range", {"value_range": (0, 3000)}),
        ("ten_band_float", "--bands", {"bands": (3, 2, 1), "value_range": (0, 3000)}),
    ],
)
def test_real_rasters_are_mapped_or_refused_with_the_remedy(
    trained, real_data, tmp_path, name, refusal, remedy
):
    source = real_data / "rasters" / f"{name}.tif"
    if refusal:
        with pytest.raises(ImageError, match=refusal):
            map_scene(trained(), source, tmp_path / "map.tif", stride=32)
    map_scene(trained(), source, tmp_path / "map.tif", stride=32, **remedy)
    with rasterio.open(source) as raster, rasterio.open(tmp_path / "map.tif") as made:
        assert (made.crs, made.xy(0, 0, offset="ul")) == (raster.crs, raster.xy(0, 0, offset="ul"))
        valid = (raster.dataset_mask() > 0) & raster.read().any(axis=0)
        assert (made.read(1) != 255).mean() == pytest.approx(valid.mean(), abs=0.1)


def test_a_black_border_with_no_nodata_tag_is_not_mapped_as_land(run, geotiff, tmp_path):
    values = np.full((32, 96, 3), (0, 85, 110), np.uint8)
    values[:, :40] = 0
    with pytest.warns(sceneadapt.SceneAdaptWarning, match="32 px covers 64 m here"):
        map_scene(run, geotiff(tmp_path / "in.tif", values), tmp_path / "out.tif")
    with rasterio.open(tmp_path / "out.tif") as made:
        assert (made.read(1) == made.nodata).tolist() == [[True, False, False]]


def read(path):
    with rasterio.open(path) as raster:
        return raster.read()


@pytest.mark.parametrize("kind", ["black", "white", "NODATA_VALUES", "named", "infrared"])
def test_a_slanting_margin_maps_as_declared_nodata_does(run, mosaic, geotiff, tmp_path, kind):
    outside = (np.add.outer(range(160), range(224)) < 100)[..., None]
    land = mosaic.clip(9, 250)
    declared = geotiff(tmp_path / "declared.tif", land * ~outside, nodata=0)
    fill = {"white": 255, "NODATA_VALUES": (1, 2, 3), "named": 7}.get(kind, 0)
    land = np.dstack([land, land[..., 0]]) if kind == "infrared" else land
    path = geotiff(tmp_path / "in.tif", np.where(outside, fill, land).astype("uint8"))
    if kind == "NODATA_VALUES":
        with rasterio.open(path, "r+") as raster:
            raster.update_tags(NODATA_VALUES="1 2 3")
    map_scene(run, declared, tmp_path / "expected.tif")
    map_scene(run, path, tmp_path / "found.tif", nodata=7 if kind == "named" else None)
    expected, found = read(tmp_path / "expected.tif"), read(tmp_path / "found.tif")
    assert (expected[0] == 255).sum() == 6
    assert (found[0] == expected[0]).all()
    assert (abs(found[1].astype(int) - expected[1]) > 2).sum() <= 2  # Where it is a mere sliver.


def test_white_inside_a_raster_is_ground_and_the_guess_can_be_turned_off(
    run, mosaic, geotiff, tmp_path
):
    values = mosaic.copy()
    values[64:96, 64:96], values[:32, :32] = 255, 0
    for nodata, gaps in ((None, 1), ("none", 0)):
        map_scene(
            run,
            geotiff(tmp_path / "in.tif", values),
            tmp_path / "map.tif",
            nodata=nodata,
            overwrite=True,
        )
        assert (read(tmp_path / "map.tif")[0] == 255).sum() == gaps


def test_tiles_are_square_on_the_ground_in_degrees(run, mosaic, geotiff, tmp_path):
    where = {"crs": "EPSG:4326", "transform": rasterio.Affine(1e-5, 0, 10, 0, -1e-5, 60)}
    map_scene(
        run, geotiff(tmp_path / "in.tif", mosaic, **where), tmp_path / "map.tif", tile=32, stride=32
    )
    with rasterio.open(tmp_path / "map.tif") as made:
        assert made.res == pytest.approx((64e-5, 32e-5))


def test_a_map_keeps_an_odd_crs_and_leaves_no_sidecar_to_the_next(run, mosaic, geotiff, tmp_path):
    odd = geotiff(tmp_path / "odd.tif", mosaic, crs="+proj=eqearth +lon_0=10 +datum=WGS84")
    out = tmp_path / "out/map.tif"
    map_scene(run, odd, out, stride=32, geojson=True)
    with rasterio.open(odd) as source, rasterio.open(out) as made:
        assert made.crs == source.crs
    nowhere = geotiff(tmp_path / "nowhere.tif", mosaic, crs="EPSG:4326", transform=None)
    with pytest.warns(sceneadapt.SceneAdaptWarning, match="no GeoJSON"):
        made = map_scene(run, nowhere, out, stride=32, geojson=True, overwrite=True)
    assert {row[4] for row in made.areas} == {None}
    assert sorted(out.parent.iterdir()) == sorted(made.files.values())


def test_a_south_up_raster_s_preview_has_north_at_the_top(run, mosaic, geotiff, tmp_path):
    flipped = {"transform": rasterio.Affine(2, 0, 500_000, 0, 2, 4_000_000 - 320)}
    water = np.full_like(mosaic, (45, 85, 110))
    water[:64] = 0
    previews = [
        cv2.imread(str(map_scene(run, source, tmp_path / f"of-{source.name}").files["preview"]))
        for source in (
            geotiff(tmp_path / "a.tif", water),
            geotiff(tmp_path / "b.tif", water[::-1], **flipped),
        )
    ]
    assert (previews[0] != previews[1]).mean() < 0.01


@pytest.mark.parametrize(("tiles_across", "stride"), [(7, 8), (130, 16), (260, 32)])
def test_only_a_small_map_has_overlapping_tiles_by_default(
    run, mosaic, geotiff, tmp_path, tiles_across, stride
):
    source = geotiff(tmp_path / "in.tif", np.tile(mosaic[:32], (1, 40, 1))[:, : 32 * tiles_across])
    assert map_scene(run, source, tmp_path / "map.tif", stride=None).stride == stride


def test_adjoining_rasters_and_a_file_a_band_map_as_the_whole_does(run, mosaic, geotiff, tmp_path):
    for top, left in ((0, 0), (0, 100), (70, 0), (70, 100)):  # They overlap a little.
        place = rasterio.Affine(2, 0, 500_000 + 2 * left, 0, -2, 4_000_000 - 2 * top)
        part = mosaic[top : top + 90, left : left + 124]
        geotiff(tmp_path / f"parts/{top}-{left}.tif", part, transform=place)
    for band, name in enumerate(("red", "green", "blue")):
        geotiff(tmp_path / f"bands/a_{name}.tif", mosaic[..., [band]])
    whole = map_scene(run, geotiff(tmp_path / "whole.tif", mosaic), tmp_path / "parts/earlier.tif")
    for name in ("parts", "bands"):
        made = map_scene(run, tmp_path / name, tmp_path / f"{name}.tif")
        assert (read(made.files["map"]) == read(whole.files["map"])).all()
    three = map_scene(run, sorted(tmp_path.glob("parts/*0.tif"))[:3], tmp_path / "three.tif")
    assert (read(three.files["map"])[0, 3:, :3] == 255).all() != (
        read(three.files["map"])[0, 3:, 4:] == 255
    ).all()
    with pytest.raises(SceneAdaptError, match="cover the same ground"):
        again = geotiff(tmp_path / "again.tif", mosaic)
        map_scene(run, [tmp_path / "whole.tif", again], tmp_path / "twice.tif")


def test_an_area_of_interest_limits_the_map_and_its_areas(run, mosaic, geotiff, shapes, tmp_path):
    source = geotiff(tmp_path / "in.tif", mosaic)
    corner = shapely.Polygon([(64, 32), (192, 32), (192, 64), (96, 64), (96, 128), (64, 128)])
    made = map_scene(run, source, tmp_path / "part.tif", aoi=shapes("aoi.geojson", [corner]))
    whole = read(map_scene(run, source, tmp_path / "whole.tif").files["map"])[0, 1:4, 2:6]
    inside = np.array([[1, 1, 1, 1], [1, 0, 0, 0], [1, 0, 0, 0]], bool)
    with rasterio.open(made.files["map"]) as raster:
        cells = raster.read(1, window=raster.window(500_128, 3_999_744, 500_384, 3_999_936))
    assert (cells == np.where(inside, whole, 255)).all()
    assert sum(row[4] for row in made.areas) == pytest.approx(6 * 0.064**2, rel=2e-3)
    with pytest.raises(SceneAdaptError, match="No polygon"):
        far = shapes("far.geojson", [shapely.box(900, 0, 990, 90)])
        map_scene(run, source, tmp_path / "none.tif", aoi=far)
