"""The SavedModel: the whole chain of exits inside one graph."""

import functools
from collections.abc import Mapping
from pathlib import Path

import keras
import tensorflow as tf

from sceneadapt.core import predictions, stopping
from sceneadapt.core.signatures import ANYTHING, IMAGE_BYTES, SIGNATURES, UNREADABLE
from sceneadapt.core.spec import PIXELS, ROUTE, Spec
from sceneadapt.exporting.serving_images import conform_batch, decode_batch
from sceneadapt.models.assembly import Network

Tensors = dict[str, tf.Tensor]


def write_saved_model(network: Network, threshold: tuple[float, ...], path: Path) -> None:
    """Write a SavedModel with signatures for encoded images, for pixels and for its own spec."""
    spec = network.spec
    pixels = spec.pixels
    segments = network.segments()

    @tf.function(input_signature=[tf.TensorSpec((None, *pixels.shape))], autograph=False)
    def chain(images: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return _run_chain(spec, segments, images, threshold)

    def classify(images: tf.Tensor, empty: tf.Tensor, rows: tf.Tensor, count: tf.Tensor) -> Tensors:
        """Answer for `count` images, of which those at `rows` could be read."""
        run = tf.where(~empty)[:, 0]
        probabilities, exits = chain(tf.gather(images, run))
        places = tf.gather(rows, run)[:, None]
        statuses = tf.where(empty, predictions.EMPTY, predictions.OK)
        return _answers(
            spec,
            tf.scatter_nd(places, probabilities, (count, len(spec.classes))),
            tf.scatter_nd(places, exits + 1, [count]) - 1,
            tf.tensor_scatter_nd_update(
                tf.fill([count], predictions.UNREADABLE), rows[:, None], statuses
            ),
        )

    def serve_bytes(image_bytes: tf.Tensor) -> Tensors:
        return classify(*decode_batch(image_bytes, pixels), tf.size(image_bytes))

    def serve_pixels(pixels: tf.Tensor) -> Tensors:
        count = tf.shape(pixels)[0]
        return classify(*conform_batch(pixels, spec.pixels), tf.range(count), count)

    def serve_spec(anything: tf.Tensor) -> Tensors:
        # Once for each row of its input, since a server may batch even these requests.
        return {"spec": tf.fill(tf.shape(anything), spec.model_dump_json())}

    # `tf.saved_model.save` alone writes Keras variables that TF Serving's loader cannot find.
    archive = keras.export.ExportArchive()
    for model in (network.model, *([network.router.model] if network.router else [])):
        archive.track(model)
    any_size = (None, None, None, pixels.source_bands)
    for serve, given in (
        (serve_bytes, tf.TensorSpec([None], tf.string, IMAGE_BYTES)),
        (serve_pixels, tf.TensorSpec(any_size, pixels.array_dtype, PIXELS)),
        (serve_spec, tf.TensorSpec([None], tf.int32, ANYTHING)),
    ):
        archive.add_endpoint(SIGNATURES[given.name], serve, [given])
    archive.write_out(str(path), verbose=False)


def _run_chain(
    spec: Spec, segments: Mapping[str, keras.Model], images: tf.Tensor, threshold: tuple[float, ...]
) -> tuple[tf.Tensor, tf.Tensor]:
    """As `inference.chain.run_chain`, in a graph."""
    waiting = tf.range(tf.shape(images)[0])
    known = {PIXELS: images}
    if spec.router:
        known |= _run_segment(segments[ROUTE], known)
    rows, probabilities, exits = [], [], []
    for index, exit in enumerate(spec.exits):
        known |= _run_segment(segments[exit.name], known)
        own, route = known.pop(exit.name), known.get(ROUTE)
        done = stopping.answers(spec, index, own, route, threshold, keras.ops)
        here, on = tf.where(done)[:, 0], tf.where(~done)[:, 0]
        rows.append(tf.gather(waiting, here))
        everywhere = stopping.over_all_classes(spec, index, own, route, keras.ops)
        probabilities.append(tf.gather(everywhere, here))
        exits.append(tf.fill(tf.shape(here), index))
        waiting = tf.gather(waiting, on)
        known = {name: tf.gather(tensor, on) for name, tensor in known.items()}
    return tf.dynamic_stitch(rows, probabilities), tf.dynamic_stitch(rows, exits)


def _run_segment(segment: keras.Model, known: Tensors) -> Tensors:
    """Run a segment, unless every image has already left."""

    def nothing() -> Tensors:
        return {name: tf.zeros((0, *one.shape[1:])) for name, one in segment.output.items()}

    run = functools.partial(segment, {name: known[name] for name in segment.input}, training=False)
    return tf.cond(tf.shape(known[PIXELS])[0] > 0, run, nothing)


def _answers(
    spec: Spec, probabilities: tf.Tensor, exits: tf.Tensor, statuses: tf.Tensor
) -> Tensors:
    probabilities = tf.ensure_shape(probabilities, (None, len(spec.classes)))
    exits, statuses = (tf.ensure_shape(one, [None]) for one in (exits, statuses))
    labels = tf.gather(spec.classes, tf.argmax(probabilities, axis=1))
    return {
        "label": tf.where(exits < 0, "", labels),
        "confidence": tf.reduce_max(probabilities, axis=1),
        "probabilities": probabilities,
        "exit": tf.where(
            statuses == predictions.UNREADABLE,
            UNREADABLE,
            tf.gather(["", *spec.exit_names], exits + 1),
        ),
        "status": tf.gather(predictions.STATUSES, statuses),
    }
