"""The SavedModel: the whole chain of exits inside one graph."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path

import keras
import tensorflow as tf

from sceneadapt.inference.classifier import Classifier
from sceneadapt.inference.signatures import ANYTHING, IMAGE_BYTES, SIGNATURES, UNREADABLE
from sceneadapt.models.assembly import Network
from sceneadapt.policy.chain import Answers, Backend, run_chain, with_novelty
from sceneadapt.serving.graph_reader import conform_batch, decode_batch
from sceneadapt.spec import predictions
from sceneadapt.spec.model import LABEL_SEPARATOR, PIXELS, Spec
from sceneadapt.task import task_of

Tensors = dict[str, tf.Tensor]


def write_saved_model(network: Network, classifier: Classifier, path: Path) -> None:
    """Write a SavedModel with signatures for encoded images, for pixels and for its own spec."""
    spec = network.spec
    input_spec = spec.input
    graphs = {
        name: functools.partial(_run_segment, one) for name, one in network.segments().items()
    }
    segments = with_novelty(spec, graphs, classifier.folder.detectors(), keras.ops)

    @tf.function(input_signature=[tf.TensorSpec((None, *input_spec.shape))], autograph=False)
    def chain(images: tf.Tensor) -> Answers:
        return run_chain(classifier.policy, segments, images, backend=_GraphBackend())

    def classify(images: tf.Tensor, empty: tf.Tensor, rows: tf.Tensor, count: tf.Tensor) -> Tensors:
        """Answer for `count` images, of which those at `rows` could be read."""
        run = tf.where(~empty)[:, 0]
        exits, probabilities, novelties, unknown = chain(tf.gather(images, run))
        places = tf.gather(rows, run)[:, None]
        statuses = tf.tensor_scatter_nd_update(
            tf.fill([count], predictions.UNREADABLE),
            rows[:, None],
            tf.fill(tf.shape(rows), predictions.EMPTY),
        )
        answered = tf.where(unknown, predictions.UNKNOWN, predictions.OK)
        return _answers(
            spec,
            tf.scatter_nd(places, probabilities, (count, len(spec.classes))),
            tf.scatter_nd(places, exits + 1, [count]) - 1,
            tf.tensor_scatter_nd_update(statuses, places, answered),
            tf.scatter_nd(places, novelties, [count]),
        )

    def serve_bytes(image_bytes: tf.Tensor) -> Tensors:
        return classify(*decode_batch(image_bytes, input_spec), tf.size(image_bytes))

    def serve_pixels(pixels: tf.Tensor) -> Tensors:
        count = tf.shape(pixels)[0]
        return classify(*conform_batch(pixels, input_spec), tf.range(count), count)

    def serve_spec(anything: tf.Tensor) -> Tensors:
        # Once for each row of its input, since a server may batch even these requests.
        return {"spec": tf.fill(tf.shape(anything), spec.model_dump_json())}

    # `tf.saved_model.save` alone writes Keras variables that TF Serving's loader cannot find.
    archive = keras.export.ExportArchive()
    for model in (network.model, *([network.router.model] if network.router else [])):
        archive.track(model)
    any_size = (None, None, None, input_spec.source_bands)
    for serve, given in (
        (serve_bytes, tf.TensorSpec([None], tf.string, IMAGE_BYTES)),
        (serve_pixels, tf.TensorSpec(any_size, input_spec.array_dtype, PIXELS)),
        (serve_spec, tf.TensorSpec([None], tf.int32, ANYTHING)),
    ):
        archive.add_endpoint(SIGNATURES[given.name], serve, [given])
    archive.write_out(str(path), verbose=False)


class _GraphBackend(Backend):
    xp = keras.ops

    def rows(self, mask: tf.Tensor) -> tf.Tensor:
        return tf.where(mask)[:, 0]

    def take(self, array: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
        return tf.gather(array, rows)

    def stitch(self, rows: Sequence[tf.Tensor], parts: Sequence[tf.Tensor]) -> tf.Tensor:
        return tf.dynamic_stitch(rows, parts)

    def none_left(self, rows: tf.Tensor) -> bool:
        return False


def _run_segment(segment: keras.Model, known: Mapping[str, tf.Tensor]) -> Tensors:
    """Run a segment, unless every image has already left."""

    def nothing() -> Tensors:
        return {name: tf.zeros((0, *one.shape[1:])) for name, one in segment.output.items()}

    run = functools.partial(segment, {name: known[name] for name in segment.input}, training=False)
    return tf.cond(tf.shape(known[PIXELS])[0] > 0, run, nothing)


def _answers(
    spec: Spec,
    probabilities: tf.Tensor,
    exits: tf.Tensor,
    statuses: tf.Tensor,
    novelties: tf.Tensor,
) -> Tensors:
    probabilities = tf.ensure_shape(probabilities, (None, len(spec.classes)))
    exits, statuses = (tf.ensure_shape(one, [None]) for one in (exits, statuses))
    nearest = tf.where(exits < 0, "", tf.gather(spec.classes, tf.argmax(probabilities, axis=1)))
    given = task_of(spec).chosen(probabilities, keras.ops) & (statuses == predictions.OK)[:, None]
    names = tf.gather(spec.classes, (places := tf.where(given))[:, 1])
    labels = tf.strings.unsorted_segment_join(
        names, places[:, 0], tf.size(statuses, tf.int64), LABEL_SEPARATOR
    )
    return {
        "label": tf.ensure_shape(labels, [None]),
        "confidence": tf.reduce_max(probabilities, axis=1),
        "probabilities": probabilities,
        "exit": tf.where(
            statuses == predictions.UNREADABLE,
            UNREADABLE,
            tf.gather(["", *spec.exit_names], exits + 1),
        ),
        "status": tf.gather(predictions.STATUSES, statuses),
        "nearest": nearest,
        "novelty": tf.ensure_shape(novelties, [None]),
    }
