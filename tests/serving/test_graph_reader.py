import io

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from sceneadapt.data import reader
from sceneadapt.data.inputs import list_images
from sceneadapt.serving.graph_reader import conform_batch, decode_batch
from sceneadapt.spec.inputs import InputSpec

PIXELS = InputSpec(size=32)


def read_image(image, *arguments):
    return reader.read_image(*list_images(image), *arguments)


@tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
def decode(encoded):
    return decode_batch(encoded, PIXELS)


def encode(values, format, mode="RGB", **options):
    file = io.BytesIO()
    Image.fromarray(values).convert(mode).save(file, format, **options)
    return file.getvalue()


def assert_reads_as_the_host_does(data, tmp_path):
    (tmp_path / "image").write_bytes(data)
    images, _, rows = decode([data])
    assert rows.numpy().tolist() == [0]
    np.testing.assert_allclose(images[0], read_image(tmp_path / "image", PIXELS), atol=1)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "BMP"])
@pytest.mark.parametrize("shape", [(32, 32), (20, 20), (50, 41), (67, 70), (20, 150), (301, 333)])
def test_the_graph_reads_every_size_as_the_host_does(tmp_path, format, shape):
    noise = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    assert_reads_as_the_host_does(encode(noise, format), tmp_path)


@pytest.mark.parametrize(
    ("format", "mode"),
    [("JPEG", "L"), ("PNG", "L"), ("PNG", "P"), ("PNG", "RGBA"), ("WEBP", "RGB"), ("WEBP", "RGBA")],
)
def test_the_graph_reads_every_mode_as_the_host_does(picture, tmp_path, format, mode):
    assert_reads_as_the_host_does(
        encode(picture(tmp_path / "x.png", 32, 32), format, mode), tmp_path
    )


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("orientation", range(1, 9))
def test_the_graph_applies_exif_orientation(picture, tmp_path, orientation, order):
    exif = Image.Exif()
    exif.endian, exif[0x010F], exif[0x0112] = order, "A camera", orientation
    assert_reads_as_the_host_does(
        encode(picture(tmp_path / "x.png", 40, 50), "JPEG", exif=exif), tmp_path
    )


def test_bad_images_drop_out_and_the_rest_are_decoded(picture, tmp_path):
    values = picture(tmp_path / "x.png", 64, 64)
    good = encode(values, "JPEG")
    huge = np.zeros((5100, 5100), np.uint8)
    deep = io.BytesIO()
    Image.fromarray(values[..., 0].astype(np.uint16) * 10).save(deep, "PNG")
    bad = [
        b"",
        b"text",
        good[:-200],
        encode(values, "PNG")[:-200],
        encode(values, "TIFF"),
        deep.getvalue(),
    ]
    bad += [encode(huge, format, "L") for format in ("PNG", "JPEG")]
    bad.append(encode(np.zeros((8, 8), np.uint8), "GIF", "L", palette=bytes(768), optimize=False))
    bad.append(encode(values, "WEBP", save_all=True, append_images=[Image.fromarray(~values)]))
    assert decode([good, *bad, good])[2].numpy().tolist() == [0, len(bad) + 1]
    assert decode(bad)[0].shape == (0, 32, 32, 3)


@pytest.mark.parametrize(("dtype", "nodata"), [("int16", -9999), ("uint16", 0)])
def test_the_graph_fills_nodata_as_the_host_does(geotiff, tmp_path, dtype, nodata):
    pixels = InputSpec(size=8, dtype=dtype, mean=(1, 2, 3), value_range=(0, 5000), nodata=nodata)
    values = np.full((8, 8, 3), 3000, dtype)
    values[0, 0], values[0, 1, 0] = nodata, nodata
    expected = read_image(geotiff(tmp_path / "x.tif", values, nodata=nodata), pixels)
    assert expected[0, 0].tolist() == [1, 2, 3]
    assert (read_image(values.astype("float32"), pixels) == expected).all()
    assert (
        conform_batch(tf.constant(values[None], tf.float32), pixels)[0].numpy()[0] == expected
    ).all()


@pytest.mark.parametrize(
    ("fill", "format"), [(0, "PNG"), (255, "BMP"), ("clear", "PNG"), ("clear", "WEBP")]
)
@pytest.mark.parametrize(("reach", "empty"), [(20, False), (45, True)])
def test_the_graph_finds_margins_and_empty_images_as_the_host_does(
    picture, tmp_path, fill, format, reach, empty
):
    values = picture(tmp_path / "x.png", 32, 32).clip(1, 254)
    outside = (np.add.outer(range(32), range(32)) < reach)[..., None]
    if fill == "clear":
        data = encode(
            np.dstack([values, 255 * ~outside]).astype("uint8"), format, "RGBA", lossless=True
        )
    else:
        data = encode(np.where(outside, fill, values).astype("uint8"), format)
    assert_reads_as_the_host_does(data, tmp_path)
    images, found_empty, _ = decode([data])
    assert (images[0, 0, 0].numpy().tolist(), found_empty[0]) == ([124, 116, 104], empty)
