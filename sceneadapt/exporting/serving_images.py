"""The image reader again, in TensorFlow's ops. Tests hold it to `sceneadapt.data.images`."""

import functools

import tensorflow as tf

from sceneadapt.core.pixels import Pixels
from sceneadapt.core.signatures import takes_encoded
from sceneadapt.data.decoding import JPEG_REDUCTIONS, JPEG_START, PNG_START

MAX_PIXELS = 25_000_000  # A larger image would hold up the other requests in its batch.

# The orientation tag, in either byte order, among the first entries of the EXIF directory.
_ORIENTATION = (
    r"^\C*?Exif\x00\x00(?:MM\C{8}(?:\C{12}){0,16}?\x01\x12\x00\x03\C{5}"
    r"|II\C{8}(?:\C{12}){0,16}?\x12\x01\x03\x00\C{4})([\x01-\x08])\C*$"
)
# By orientation from 1: whether to swap the axes, and then whether to reverse rows and columns.
_TURNS = ((0, 0, 0), (0, 0, 1), (0, 1, 1), (0, 1, 0), (1, 0, 0), (1, 0, 1), (1, 1, 1), (1, 1, 0))


def decode_batch(encoded: tf.Tensor, pixels: Pixels) -> tuple[tf.Tensor, tf.Tensor]:
    """Decode the images that can be decoded.

    Args:
        encoded: String `[n]`.
        pixels: What the model expects.

    Returns:
        Float32 `[m, size, size, bands]`, and int32 `[m]` with each one's place in `encoded`.
    """
    count = tf.size(encoded)
    # A graph cannot catch an error, but a dataset can drop the element that raised it.
    decoded = (
        tf.data.Dataset.from_tensor_slices((encoded, tf.range(count)))
        .map(lambda data, row: (_decode(data, pixels), row), num_parallel_calls=8)
        .ignore_errors()
    )
    # One placeholder at the end means that there is a batch even when no image decodes.
    placeholder = tf.data.Dataset.from_tensors((tf.zeros(pixels.shape), -1))
    batches = decoded.concatenate(placeholder).batch(tf.cast(count + 1, tf.int64))
    images, rows = batches.get_single_element()
    return images[:-1], rows[:-1]


def conform_batch(values: tf.Tensor, pixels: Pixels) -> tf.Tensor:
    """Turn `[n, height, width, source bands]` into float32 `[n, size, size, bands]`."""
    if pixels.bands != tuple(range(1, pixels.source_bands + 1)):
        values = tf.gather(values, [band - 1 for band in pixels.bands], axis=-1)
    if pixels.dtype != "uint8":
        values = tf.cast(values, tf.float32)
        missing = ~(tf.abs(values) < 1e30)
        if pixels.nodata is not None:
            equal = values == pixels.nodata
            missing |= tf.reduce_all(equal, -1, True) if pixels.dtype.startswith("u") else equal
        values = tf.where(missing, pixels.mean, values)
    rounded = tf.round if pixels.dtype == "uint8" else tf.identity
    sides = tf.shape(values)[1:3]
    large = sides >= 2 * pixels.size

    def averaged() -> tf.Tensor:
        shrunk = rounded(tf.image.resize(values, tf.where(large, pixels.size, sides), "area"))
        return tf.image.resize(shrunk, pixels.shape[:2])

    resized = tf.cond(
        tf.reduce_any(large), averaged, lambda: tf.image.resize(values, pixels.shape[:2])
    )
    return tf.ensure_shape(rounded(resized), (None, *pixels.shape))


def _decode(data: tf.Tensor, pixels: Pixels) -> tf.Tensor:
    if not takes_encoded(pixels):
        with tf.control_dependencies([tf.Assert(tf.strings.length(data) < 0, ["not encodable"])]):
            return tf.zeros(pixels.shape)
    header = tf.cast(
        tf.io.decode_raw(tf.strings.substr(data, 0, 32), tf.uint8, fixed_length=32), tf.int64
    )
    start = tf.strings.substr(data, 0, 2)

    def number(*places: int) -> tf.Tensor:
        """Read the header's bytes at these places, most significant first."""
        return tf.reduce_sum(tf.gather(header, places) * [256**i for i in range(len(places))][::-1])

    def checked(area: tf.Tensor, bits: tf.Tensor | int = 8) -> tf.Tensor:
        fits = (area <= MAX_PIXELS) & (area >= 0) & tf.equal(bits > 8, pixels.dtype != "uint8")
        with tf.control_dependencies([tf.Assert(fits, ["too large, or of another depth"])]):
            return tf.identity(data)

    def jpeg() -> tf.Tensor:
        sides = tf.image.extract_jpeg_shape(data, tf.int64)[:2]
        decode = functools.partial(
            tf.io.decode_jpeg, checked(tf.reduce_prod(sides)), 3, dct_method="INTEGER_ACCURATE"
        )
        ratios = [1, *sorted(JPEG_REDUCTIONS)]
        enough = tf.reduce_min(sides) >= [ratio * pixels.size for ratio in ratios[1:]]
        branches = [functools.partial(decode, ratio=ratio) for ratio in ratios]
        return _upright(tf.switch_case(tf.reduce_sum(tf.cast(enough, tf.int32)), branches), data)

    def png() -> tf.Tensor:
        # This op would decode any format, a GIF of any size included.
        area = tf.where(start == PNG_START, number(16, 17, 18, 19) * number(20, 21, 22, 23), -1)
        return tf.io.decode_png(checked(area, header[24]), 3, pixels.dtype)

    def other(area: tf.Tensor) -> tf.Tensor:
        # This op is older than the one for WebP alone, so an older server still loads the graph.
        return tf.io.decode_image(checked(area), expand_animations=False)[..., :3]

    def bmp() -> tf.Tensor:
        # Its length bounds its size. TensorFlow would read a palette's indices as grey levels.
        area = tf.cast(tf.strings.length(data) // 3, tf.int64)
        return other(tf.where(header[28] >= 24, area, -1))

    def webp() -> tf.Tensor:
        packed = number(24, 23, 22, 21)
        lossy = (number(27, 26) % 2**14) * (number(29, 28) % 2**14)
        lossless = (packed % 2**14 + 1) * (packed // 2**14 % 2**14 + 1)
        extended = (number(26, 25, 24) + 1) * (number(29, 28, 27) + 1)
        extended = tf.where(header[20] & 2 > 0, tf.constant(-1, tf.int64), extended)  # Animated.
        kind = header[15]
        return other(
            tf.where(kind == ord("X"), extended, tf.where(kind == ord("L"), lossless, lossy))
        )

    if pixels.dtype == "uint8":
        cases = [(start == JPEG_START, jpeg), (start == b"BM", bmp), (start == b"RI", webp)]
        image = tf.case(cases, default=png)
    else:
        image = png()
    return conform_batch(tf.ensure_shape(image, (None, None, 3))[None], pixels)[0]


def _upright(image: tf.Tensor, data: tf.Tensor) -> tf.Tensor:
    """Apply a JPEG's EXIF orientation, which TensorFlow's decoder ignores."""
    tag = tf.strings.regex_replace(tf.strings.substr(data, 0, 1024), _ORIENTATION, r"\1")

    def turned() -> tf.Tensor:
        turn = tf.constant(_TURNS)[tf.cast(tf.io.decode_raw(tag, tf.uint8)[0], tf.int32) - 1]
        swapped = tf.transpose(image, tf.stack([turn[0], 1 - turn[0], 2]))
        return tf.reverse(swapped, tf.where(turn[1:])[:, 0])

    return tf.cond(tf.strings.length(tag) == 1, turned, lambda: image)
