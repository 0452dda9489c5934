"""What pixels mean: band names, units, gaps, and jobs that declare none of them."""

import re
from pathlib import Path

import numpy as np
import pytest
import rasterio
from PIL import Image

import sceneadapt
from sceneadapt.data import reader
from sceneadapt.data.inputs import list_images
from sceneadapt.data.scenes import Scene
from sceneadapt.data.sources import list_scenes
from sceneadapt.errors import ImageError
from sceneadapt.models.pretrained import adapt_stem
from sceneadapt.spec.inputs import RGB, InputSpec, Reading

PICTURES = InputSpec(size=8, band_names=RGB)
COUNTS = InputSpec(
    size=8, dtype="uint16", mean=(900, 1000, 1100), deviation=(300,) * 3, value_range=(1, 9000)
)
REFLECTANCE = InputSpec(
    size=8, dtype="float32", mean=(0.09, 0.1, 0.11), deviation=(0.03,) * 3, value_range=(0, 0.9)
)


@pytest.fixture
def write(geotiff, tmp_path):
    def call(values, dtype, name="x.tif", **declared):
        values = (
            np.broadcast_to(np.array(values, dtype), (8, 8, len(values)))
            if np.ndim(values) == 1
            else values
        )
        with rasterio.open(path := geotiff(tmp_path / name, values), "r+") as raster:
            for key, value in declared.items():
                setattr(raster, key, value)
        return path

    return call


def pixel(image, input_spec, **reading):
    return reader.read_image(*list_images(image), input_spec, Reading(**reading))[0, 0].tolist()


@pytest.mark.parametrize(
    ("values", "declared"),
    [
        ([30, 20, 10], {"descriptions": ("Blue", "Green", "Red")}),
        ([30, 20, 10], {"colorinterp": [rasterio.enums.ColorInterp[name] for name in RGB[::-1]]}),
        ([30, 20, 10, 99], {"descriptions": ("B02", "B03", "B04", "B08")}),
        ([30, 20, 10, 9, 9, 9], {"descriptions": [f"SR_B{n}" for n in (1, 2, 3, 4, 5, 7)]}),
        ([10, 20, 30], {"descriptions": ("b1", "b2", "b3")}),
        ([10, 20, 30], {"descriptions": ("2020", "2021", "2022")}),
    ],
)
def test_bands_are_matched_by_name(write, values, declared):
    assert pixel(write(values, "uint8", **declared), PICTURES) == [10, 20, 30]


def test_other_named_bands_and_a_single_band_are_refused(write, tmp_path):
    with pytest.raises(ImageError, match=r"NIR, Red, Green.*red, green, blue.*--bands"):
        pixel(write([1, 2, 3], "uint8", descriptions=("NIR", "Red", "Green")), PICTURES)
    Image.fromarray(np.full((8, 8), 900, "uint16")).save(tmp_path / "grey.png")
    for path in (write([900], "uint16"), tmp_path / "grey.png"):
        with pytest.raises(ImageError, match="has 1 band"):
            pixel(path, COUNTS)


@pytest.mark.parametrize(
    ("input_spec", "expected"),
    [
        (COUNTS, 1500),
        (REFLECTANCE, 0.15),
        (
            COUNTS.model_copy(update={"units": ((2.75e-5, -0.2),) * 3, "mean": (9e3, 9e3, 1e4)}),
            12727.27,
        ),
    ],
)
def test_a_declared_scale_and_offset_are_honoured(write, input_spec, expected):
    path = write([2500] * 3, "uint16", scales=[1e-4] * 3, offsets=[-0.1] * 3)
    assert pixel(path, input_spec) == pytest.approx([expected] * 3, rel=1e-5)


def test_a_palette_raster_s_mask_counts(geotiff, tmp_path):
    path = geotiff(tmp_path / "x.tif", np.ones((8, 8, 1), "uint8"), photometric="palette")
    with rasterio.open(path, "r+") as raster:
        raster.write_colormap(1, {1: (9, 99, 9, 255)})
        raster.write_mask(np.arange(64).reshape(8, 8) > 40)
    assert reader.read_batch(list_images(path), PICTURES, Reading()).empty == [0]


def test_a_large_scene_in_strips_reads_as_it_does_whole(monkeypatch):
    values = np.random.default_rng(0).integers(1, 3000, (100, 90, 3)).astype("uint16")
    values[:30, :40] = 0
    whole = reader.read_image(*list_images(values), COUNTS)
    monkeypatch.setattr(reader, "_STRIP_VALUES", 2000)
    np.testing.assert_allclose(reader.read_image(*list_images(values), COUNTS), whole, rtol=1e-4)
    assert whole[0, 0] == pytest.approx(COUNTS.mean)


def test_a_jpeg_that_lost_its_middle_is_damaged(picture, tmp_path):
    picture(tmp_path / "x.jpg", 200, 200)
    data = (tmp_path / "x.jpg").read_bytes()
    with pytest.raises(ImageError, match="damaged"):
        pixel(data[:1500] + data[-200:], PICTURES)


def test_training_learns_names_units_and_ground_from_mixed_files(write, scenes, picture, tmp_path):
    for number, path in enumerate(sorted(scenes.glob("*/*"))[::4]):
        rgb = np.array(Image.open(path)).astype("uint16") * 10
        values, names, offset = (
            np.dstack([rgb[..., ::-1], 4000 - rgb[..., :1]]),
            ["B2", "B3", "B4", "B8"],
            1000 * (number % 3 == 0),
        )
        step = -1 if number % 4 == 1 else 1
        declared = {
            "descriptions": names[::step],
            "scales": [1e-4] * 4,
            "offsets": [-offset / 1e4] * 4,
        }
        write(
            values[..., ::step] + offset,
            "uint16",
            f"data/{path.parent.name}/{number}.tif",
            **declared,
        )
    model = sceneadapt.train(
        tmp_path / "data", tmp_path / "run", model="single-tiny", effort="quick", progress=False
    )
    learned = model.spec.input
    assert (learned.band_names, learned.colours) == (("B2", "B3", "B4", "B8"), (2, 1, 0))
    assert learned.mean[2] + learned.mean[3] == pytest.approx(4000)
    assert learned.ground_metres == pytest.approx(64, rel=1e-3)


def test_the_stem_reads_the_colours_wherever_they_are():
    kernel = np.random.default_rng(0).normal(size=(3, 3, 3, 5))
    assert (adapt_stem(kernel, 5, (3, 2, 1))[:, :, [3, 2, 1, 0, 4]] == adapt_stem(kernel, 5)).all()


def test_an_undeclared_offset_or_order_is_named_with_the_option_that_settles_it(
    real_data, tmp_path
):
    data = real_data / "eurosat13.csv"
    model = sceneadapt.train(data, tmp_path, model="adaptive-tiny", effort="quick", progress=False)
    assert model.spec.input.colours == (3, 2, 1)
    tested = [scene.path for scene in list_scenes(data) if scene.split == "test"]
    chips = np.stack([np.moveaxis(rasterio.open(path).read(), 0, -1) for path in tested])
    expected = model.predict(chips).label_indices
    moved = [*range(8), 12, *range(8, 12)]
    for changed, option in (
        (chips + 1000, "value_range"),
        (chips[..., moved], "bands"),
        (chips[..., ::-1], "bands"),
    ):
        with pytest.raises(ImageError, match="far from") as raised:
            model.predict(changed)
        advice = re.search(rf"--{option.replace('_', '-')} ([\d,]+\d)", str(raised.value))[1]
        settled = model.predict(changed, **{option: advice.split(",")})
        assert np.mean(settled.label_indices == expected) > 0.9
    cloud = np.full_like(chips[0], 6000)
    assert len(model.predict([*chips[:5], cloud])) == 6
    for folder in {Path(path).parent for path in tested}:  # No class alone looks like a mismatch.
        model.predict(folder)


def test_each_of_a_satellite_s_bands_has_gaps_of_its_own(geotiff, tmp_path):
    values = np.full((8, 8, 6), 50, np.uint8)
    values[:, :3, 5] = 0
    six = InputSpec(size=8, source_bands=6, bands=range(1, 7), mean=[70] * 6, deviation=[9] * 6)
    found = reader.read_image(Scene(str(geotiff(tmp_path / "a.tif", values, nodata=0))), six)
    assert (found == np.where(values, 50, 70)).all()
