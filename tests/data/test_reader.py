import struct
import zlib

import cv2
import numpy as np
import pytest
import rasterio
from PIL import Image, ImageOps

from sceneadapt.data import reader
from sceneadapt.data.decoding import decode
from sceneadapt.data.inputs import list_images
from sceneadapt.errors import ImageError
from sceneadapt.spec.inputs import InputSpec, Reading

RGB = InputSpec(size=32)
WIDE = InputSpec(
    size=32,
    dtype="uint16",
    source_bands=4,
    bands=(1, 2, 3, 4),
    mean=(1, 2, 3, 4),
    deviation=(1,) * 4,
    value_range=(0, 9000),
)


def read_image(image, *arguments):
    return reader.read_image(*list_images(image), *arguments)


@pytest.fixture
def rgb(picture, tmp_path):
    return picture(tmp_path / "source.png", 32, 32)


@pytest.mark.parametrize(
    ("name", "mode", "options", "tolerance"),
    [
        ("x.png", "RGB", {}, 0),
        ("x.png", "RGBA", {}, 0),
        ("x.png", "P", {}, 0),
        ("x.png", "L", {}, 0),
        ("x.png", "LA", {}, 0),
        ("x.bmp", "RGB", {}, 0),
        ("x.bmp", "P", {}, 0),
        ("x.webp", "RGB", {"lossless": True}, 0),
        ("x.jp2", "RGB", {}, 0),
        ("x.TIF", "RGB", {}, 0),
        ("x.tif", "RGBA", {}, 0),
        ("x.tif", "P", {}, 1),
        ("x.tif", "L", {}, 0),
        ("x.tif", "CMYK", {}, 1),
        ("x.tif", "LA", {}, 0),
        ("x.tif", "1", {}, 0),
        ("森 é.jpg", "RGB", {}, 1),
        ("x.jpg", "L", {}, 1),
        ("x.jpg", "CMYK", {}, 2),
        ("png.jpg", "RGB", {"format": "PNG"}, 0),
    ],
)
def test_pictures_read_as_pillow_reads_them(rgb, tmp_path, name, mode, options, tolerance):
    Image.fromarray(rgb).convert(mode).save(tmp_path / name, **options)
    expected = np.asarray(Image.open(tmp_path / name).convert("RGB"))
    np.testing.assert_allclose(
        read_image(tmp_path / name, RGB, Reading(nodata="none")).astype(int),
        expected,
        atol=tolerance,
    )


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(rgb, tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(rgb).save(tmp_path / "x.jpg", exif=exif)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / "x.jpg")))
    np.testing.assert_allclose(read_image(tmp_path / "x.jpg", RGB).astype(int), expected, atol=1)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".bmp", ".webp", ".tif", ".jp2"])
@pytest.mark.parametrize("kept", [0, 0.02, 0.5, 0.9])
def test_a_truncated_file_is_an_error_that_names_it(tmp_path, suffix, kept, capfd):
    path = tmp_path / f"cut{suffix}"
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (96, 96, 3), np.uint8)).save(path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(ImageError, match=f"cut{suffix} is (truncated|empty)"):
        read_image(path, RGB)


def test_a_large_jpeg_is_decoded_small_and_looks_the_same(picture, tmp_path):
    values = picture(tmp_path / "x.jpg", 300, 280)
    assert decode(*list_images(tmp_path / "x.jpg"), 32).values.shape == (38, 35, 3)
    assert abs(read_image(tmp_path / "x.jpg", RGB).astype(int) - read_image(values, RGB)).mean() < 4


def test_shrinking_averages_fine_stripes_away():
    stripes = np.tile(np.array([1, 1, 253], np.uint8), (96, 32))
    assert (read_image(stripes, RGB) == 85).all()


def test_near_infrared_is_a_band_although_gdal_calls_it_alpha(rgb, geotiff, tmp_path):
    path = geotiff(tmp_path / "naip.tif", np.dstack([rgb, rgb[..., 0] // 2 + 1]))
    with rasterio.open(path) as raster:
        assert raster.colorinterp[3] == rasterio.enums.ColorInterp.alpha
    with pytest.raises(ImageError, match=r"4 bands.*--bands 1,2,3"):
        read_image(path, RGB)
    assert (read_image(path, RGB, Reading(bands=(3, 2, 1))) == rgb[..., ::-1]).all()


def test_16_bit_values_are_kept_and_nodata_becomes_the_mean(geotiff, tmp_path):
    values = np.full((32, 32, 4), 3000, np.uint16)
    values[0, 0], values[0, 1, 0] = 0, 0
    found = read_image(geotiff(tmp_path / "x.tif", values, nodata=0), WIDE)
    assert found[0, :3].tolist() == [[1, 2, 3, 4], [0, 3000, 3000, 3000], [3000] * 4]


def test_nan_and_infinity_become_the_mean():
    values = np.full((32, 32, 4), 3000, np.float32)
    values[0, 0, :3] = np.nan, np.inf, -3.4e38
    assert read_image(values, WIDE)[0, 0].tolist() == [1, 2, 3, 3000]


def test_16_bit_files_need_their_range_for_an_8_bit_model(rgb, tmp_path):
    cv2.imwrite(str(tmp_path / "x.png"), rgb[..., ::-1].astype(np.uint16) * 10)
    with pytest.raises(ImageError, match=r"uint16 values.*--value-range"):
        read_image(tmp_path / "x.png", RGB)
    assert (read_image(tmp_path / "x.png", RGB, Reading(value_range=(0, 2550))) == rgb).all()


def test_arrays_in_other_units_are_refused_and_wider_types_are_not(rgb):
    assert (read_image(rgb.astype("float32"), RGB) == rgb).all()
    for wrong, pixels in ((rgb / 255, RGB), (rgb - 128.0, RGB), (np.full((8, 8, 4), 0.3), WIDE)):
        with pytest.raises(ImageError, match="--value-range"):
            read_image(wrong, pixels)


def test_an_image_past_the_limit_is_refused_from_its_header(picture, tmp_path):
    picture(tmp_path / "x.png")
    data = (tmp_path / "x.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", 60_000, 60_000) + data[24:29]
    (tmp_path / "x.png").write_bytes(
        data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]
    )
    with pytest.raises(ImageError, match=r"60000 x 60000 px.*over the limit"):
        read_image(tmp_path / "x.png", RGB)


def test_reflectance_is_refused_by_a_float_model_of_counts(geotiff, tmp_path):
    path = geotiff(tmp_path / "x.tif", np.full((8, 8, 4), 0.3, "float32"))
    with pytest.raises(ImageError, match="--value-range"):
        read_image(path, WIDE.model_copy(update={"dtype": "float32"}))


def test_a_tile_of_mars_is_measured_on_mars(rgb, geotiff, tmp_path):
    where = {
        "crs": "+proj=eqc +R=3396190 +units=m",
        "transform": rasterio.Affine(2, 0, 0, 0, -2, 9),
    }
    place = decode(*list_images(geotiff(tmp_path / "x.tif", rgb, **where))).place
    assert (place.footprint(32, 32).side, place.is_on_earth) == (pytest.approx(64), False)


def test_a_tiff_whose_name_is_not_utf8_is_one_bad_file(rgb, geotiff, tmp_path):
    path = geotiff(tmp_path / "x.tif", rgb).rename(tmp_path / "for\udceat.tif")
    with pytest.raises(ImageError, match="not named in UTF-8"):
        read_image(path, RGB)
