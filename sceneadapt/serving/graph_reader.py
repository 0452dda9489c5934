"""The image reader again, in TensorFlow's ops. Tests hold it to `sceneadapt.data.reader`."""

import functools

import keras
import tensorflow as tf

from sceneadapt.data.decoding import EXIF_TURNS, JPEG_REDUCTIONS, JPEG_START, PNG_START
from sceneadapt.data.nodata import (
    EMPTY_SHARE,
    HUGE,
    MARGIN_LEVELS,
    SMALLEST_MARGIN,
    find_margin,
    marks_whole_pixels,
)
from sceneadapt.inference.signatures import takes_encoded
from sceneadapt.spec.inputs import InputSpec

MAX_PIXELS = 25_000_000  # A larger image would hold up the other requests in its batch.

# The orientation tag, in either byte order, among the first entries of the EXIF directory.
_ORIENTATION = (
    r"^\C*?Exif\x00\x00(?:MM\C{8}(?:\C{12}){0,16}?\x01\x12\x00\x03\C{5}"
    r"|II\C{8}(?:\C{12}){0,16}?\x12\x01\x03\x00\C{4})([\x01-\x08])\C*$"
)


def decode_batch(
    encoded: tf.Tensor, input_spec: InputSpec
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Decode the images that can be decoded.

    Args:
        encoded: String `[n]`.
        input_spec: What the model expects.

    Returns:
        What `conform_batch` does for them, and int32 `[m]` with each one's place in `encoded`.
    """
    count = tf.size(encoded)
    # A graph cannot catch an error, but a dataset can drop the element that raised it.
    decoded = (
        tf.data.Dataset.from_tensor_slices((encoded, tf.range(count)))
        .map(lambda data, row: (*_decode(data, input_spec), row), num_parallel_calls=8)
        .ignore_errors()
    )
    # One placeholder at the end means that there is a batch even when no image decodes.
    placeholder = tf.data.Dataset.from_tensors((tf.zeros(input_spec.shape), False, -1))
    batches = decoded.concatenate(placeholder).batch(tf.cast(count + 1, tf.int64))
    images, empty, rows = batches.get_single_element()
    return images[:-1], empty[:-1], rows[:-1]


def conform_batch(
    values: tf.Tensor, input_spec: InputSpec, alpha: tf.Tensor | None = None
) -> tuple[tf.Tensor, tf.Tensor]:
    """Turn `[n, height, width, source bands]` into float32 `[n, size, size, bands]`.

    Also return bool `[n]`, true for an image that is empty. `alpha` is `[n, height, width, 1]`.
    """
    if input_spec.bands != tuple(range(1, input_spec.source_bands + 1)):
        values = tf.gather(values, [band - 1 for band in input_spec.bands], axis=-1)
    rounded = tf.round if input_spec.dtype == "uint8" else tf.identity

    def filled() -> tuple[tf.Tensor, tf.Tensor]:
        floats = tf.cast(values, tf.float32)
        missing = _find_missing(floats, input_spec, alpha)
        share = tf.reduce_mean(tf.cast(tf.reduce_all(missing, -1), tf.float32), (1, 2))
        present = rounded(tf.where(missing, input_spec.mean, floats))
        return _resized(present, input_spec), share > EMPTY_SHARE

    if input_spec.dtype != "uint8" or input_spec.nodata is not None:
        return filled()
    # Most pictures have no gaps, and their corners and alpha say so for next to nothing.
    corners = tf.gather(tf.gather(values, _ends(values, 1), axis=1), _ends(values, 2), axis=2)
    suspect = tf.reduce_any(tf.reduce_all((corners == 0) | (corners == 255), -1))
    if alpha is not None:
        suspect |= tf.reduce_any(alpha == 0)
    return tf.cond(
        suspect,
        filled,
        lambda: (_resized(values, input_spec), tf.zeros(tf.shape(values)[:1], tf.bool)),
    )


def _ends(values: tf.Tensor, axis: int) -> list[tf.Tensor | int]:
    return [0, tf.shape(values)[axis] - 1]


def _find_missing(values: tf.Tensor, input_spec: InputSpec, alpha: tf.Tensor | None) -> tf.Tensor:
    """Return which of float32 `[n, height, width, bands]` are missing, as `data.nodata` does."""
    missing = ~(tf.abs(values) < HUGE)
    if input_spec.nodata is not None:
        equal = values == input_spec.nodata
        whole = marks_whole_pixels(input_spec.dtype, len(input_spec.bands))
        missing |= tf.reduce_all(equal, -1, True) if whole else equal
    if alpha is not None:
        opaque = tf.math.count_nonzero(alpha == alpha.dtype.max)
        missing |= (alpha == 0) & (2 * opaque >= tf.math.count_nonzero(alpha != 0))
    if input_spec.guess_margins and len(input_spec.bands) >= 3:
        first = values[..., 0]
        grey = tf.reduce_all(values == first[..., None], -1)
        for level in MARGIN_LEVELS:
            flat = grey & (first == level)
            margin = tf.cond(
                tf.reduce_any(flat),
                lambda flat=flat: find_margin(flat, keras.ops),
                lambda flat=flat: flat,
            )
            wide = tf.reduce_mean(tf.cast(margin, tf.float32), (1, 2), True) >= SMALLEST_MARGIN
            missing |= (margin & wide)[..., None]
    return missing


def _resized(values: tf.Tensor, input_spec: InputSpec) -> tf.Tensor:
    rounded = tf.round if input_spec.dtype == "uint8" else tf.identity
    sides = tf.shape(values)[1:3]
    large = sides >= 2 * input_spec.size

    def averaged() -> tf.Tensor:
        shrunk = rounded(tf.image.resize(values, tf.where(large, input_spec.size, sides), "area"))
        return tf.image.resize(shrunk, input_spec.shape[:2])

    resized = tf.cond(
        tf.reduce_any(large), averaged, lambda: tf.image.resize(values, input_spec.shape[:2])
    )
    return tf.ensure_shape(rounded(resized), (None, *input_spec.shape))


def _decode(data: tf.Tensor, input_spec: InputSpec) -> tuple[tf.Tensor, tf.Tensor]:
    if not takes_encoded(input_spec):
        with tf.control_dependencies([tf.Assert(tf.strings.length(data) < 0, ["not encodable"])]):
            return tf.zeros(input_spec.shape), tf.zeros((), tf.bool)
    header = tf.cast(
        tf.io.decode_raw(tf.strings.substr(data, 0, 32), tf.uint8, fixed_length=32), tf.int64
    )
    start = tf.strings.substr(data, 0, 2)

    def number(*places: int) -> tf.Tensor:
        """Read the header's bytes at these places, most significant first."""
        return tf.reduce_sum(tf.gather(header, places) * [256**i for i in range(len(places))][::-1])

    def checked(area: tf.Tensor, bits: tf.Tensor | int = 8) -> tf.Tensor:
        fits = (area <= MAX_PIXELS) & (area >= 0) & tf.equal(bits > 8, input_spec.dtype != "uint8")
        with tf.control_dependencies([tf.Assert(fits, ["too large, or of another depth"])]):
            return tf.identity(data)

    def jpeg() -> tf.Tensor:
        sides = tf.image.extract_jpeg_shape(data, tf.int64)[:2]
        decode = functools.partial(
            tf.io.decode_jpeg, checked(tf.reduce_prod(sides)), 3, dct_method="INTEGER_ACCURATE"
        )
        ratios = [1, *sorted(JPEG_REDUCTIONS)]
        enough = tf.reduce_min(sides) >= [ratio * input_spec.size for ratio in ratios[1:]]
        branches = [functools.partial(decode, ratio=ratio) for ratio in ratios]
        return _upright(tf.switch_case(tf.reduce_sum(tf.cast(enough, tf.int32)), branches), data)

    def png() -> tf.Tensor:
        # This op would decode any format, a GIF of any size included.
        area = tf.where(start == PNG_START, number(16, 17, 18, 19) * number(20, 21, 22, 23), -1)
        data = checked(area, header[24])
        # Colour types 3, 4 and 6 may be transparent. Type 0 and 4 are grey.
        if not input_spec.takes_pictures and len(set(input_spec.mean)) > 1:
            with tf.control_dependencies([tf.Assert(header[25] % 4 > 0, ["one band"])]):
                data = tf.identity(data)
        decode = functools.partial(tf.io.decode_png, data, dtype=input_spec.dtype)
        return tf.cond(header[25] >= 3, lambda: decode(channels=4), lambda: decode(channels=3))

    def other(area: tf.Tensor) -> tf.Tensor:
        # This op is older than the one for WebP alone, so an older server still loads the graph.
        return tf.io.decode_image(checked(area), expand_animations=False)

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

    if input_spec.dtype == "uint8":
        cases = [(start == JPEG_START, jpeg), (start == b"BM", bmp), (start == b"RI", webp)]
        image = tf.case(cases, default=png)
    else:
        image = png()
    image = tf.ensure_shape(image, (None, None, None))[None]
    colours = tf.ensure_shape(image[..., :3], (1, None, None, 3))
    alpha = tf.cond(
        tf.shape(image)[3] > 3, lambda: image[..., 3:], lambda: tf.ones((1, 1, 1, 1), image.dtype)
    )
    images, empty = conform_batch(colours, input_spec, alpha)
    return images[0], empty[0]


def _upright(image: tf.Tensor, data: tf.Tensor) -> tf.Tensor:
    """Apply a JPEG's EXIF orientation, which TensorFlow's decoder ignores."""
    tag = tf.strings.regex_replace(tf.strings.substr(data, 0, 1024), _ORIENTATION, r"\1")

    def turned() -> tf.Tensor:
        turn = tf.constant(EXIF_TURNS)[tf.cast(tf.io.decode_raw(tag, tf.uint8)[0], tf.int32) - 1]
        swapped = tf.transpose(image, tf.stack([turn[0], 1 - turn[0], 2]))
        return tf.reverse(swapped, tf.where(turn[1:])[:, 0])

    return tf.cond(tf.strings.length(tag) == 1, turned, lambda: image)
