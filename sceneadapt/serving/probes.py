"""Holding an export to the answers of `predict`, on synthetic images that reach every exit."""

import functools
import math
from collections.abc import Mapping

import keras
import numpy as np
import tensorflow as tf

from sceneadapt.data import synthetic
from sceneadapt.errors import ExportError
from sceneadapt.inference.classifier import Classifier
from sceneadapt.models.assembly import Network
from sceneadapt.policy.chain import Answers, every_exit, with_novelty
from sceneadapt.policy.stopping import Policy
from sceneadapt.spec.inputs import InputSpec
from sceneadapt.spec.model import ROUTE
from sceneadapt.task import Task

_TOLERANCE, _NOVELTY_TOLERANCE = 2e-3, 0.05
_SCENES = 24
_MOST_NUDGES = 60
_NUDGE = 0.04  # Of a band's deviation.


def probe_images(network: Network, classifier: Classifier) -> np.ndarray:
    """Return images as the model takes them, among which every exit answers at least one.

    An exit that the budget turns off answers none, and nor does one that the search misses.
    """
    spec, threshold = network.spec, classifier.policy.thresholds[:-1]
    scenes, task = _draw(spec.input), classifier.policy.task
    least = task.confidence(task.to_probabilities(np.zeros((1, len(spec.classes)))))
    last = len(spec.exits) - 1
    possible = set(range(last + 1))
    for index, bar in enumerate(threshold):
        if bar >= 1 and not spec.router:
            possible.discard(index)
        elif bar < least and not spec.router:
            possible -= set(range(index + 1, last + 1))
    exits, probabilities, novelties, _ = classifier.run(scenes)
    surest = scenes[(task.confidence(probabilities)[:, 0] - novelties).argmax()]
    missing = sorted(possible - set(exits.tolist()))
    return np.stack([*scenes, *(_steer(network, classifier, surest, index) for index in missing)])


def _draw(input_spec: InputSpec) -> np.ndarray:
    random, labels = np.random.default_rng(0), list(synthetic.SCENES)
    scenes = np.stack(
        [synthetic.draw(labels[n % len(labels)], random, input_spec.size) for n in range(_SCENES)]
    )[..., np.arange(len(input_spec.bands)) % 3]
    if input_spec.dtype == "uint8":
        return scenes
    return _stored(
        (scenes - scenes.mean()) / scenes.std() * input_spec.deviation + input_spec.mean, input_spec
    )


def _stored(values: np.ndarray, input_spec: InputSpec) -> np.ndarray:
    """Return values that the model's training files could have held."""
    values = np.clip(values, *input_spec.value_range)
    return (np.rint(values) if "int" in input_spec.dtype else values).astype(input_spec.array_dtype)


def _steer(network: Network, classifier: Classifier, image: np.ndarray, index: int) -> np.ndarray:
    """Follow the gradient of an image until this exit answers it."""
    spec, values = network.spec, image[None].astype(np.float32)
    graphs = {name: functools.partial(_call, one) for name, one in network.segments().items()}
    segments = with_novelty(spec, graphs, classifier.folder.detectors(), keras.ops)

    @tf.function(autograph=False)
    def slope(given: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(given)
            aim = _aim(classifier.policy, every_exit(segments, given), index)
        return tape.gradient(aim, given)

    for nudge in np.linspace(_NUDGE, _NUDGE / 4, _MOST_NUDGES):
        step = np.sign(slope(tf.constant(values))) * nudge * np.array(spec.input.deviation)
        values = np.clip(values + step, *spec.input.value_range).astype(np.float32)
        if classifier.run(_stored(values, spec.input)).exits[0] == index:
            break
    return _stored(values, spec.input)[0]


def _call(segment: keras.Model, known: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    return segment({name: known[name] for name in segment.input})


def _aim(policy: Policy, outputs: Mapping[str, tf.Tensor], index: int) -> tf.Tensor:
    """Return a number that rises as one image comes nearer to being answered by this exit."""
    exits = policy.spec.exits
    if policy.spec.router:
        return tf.math.log(outputs[ROUTE][0, index] + 1e-30)
    bars = np.clip(policy.thresholds, 1e-9, 1 - 1e-9)
    leads = [
        _log_odds(policy.task, outputs[exit.name]) - math.log(bar / (1 - bar))
        for exit, bar in zip(exits, bars, strict=True)
    ]
    aim = -sum(tf.nn.relu(lead + 1) for lead in leads[:index])
    if index < len(exits) - 1:
        aim -= tf.nn.relu(1 - leads[index])
        if exits[index].novelty in outputs:
            aim -= 3 * tf.nn.relu(
                outputs[exits[index].novelty][0, 0] + 0.3 - policy.novelty_limits[index]
            )
    return aim


def _log_odds(task: Task, probabilities: tf.Tensor) -> tf.Tensor:
    # From the risk, since a confidence rounds to exactly 1 and then has no gradient.
    sure, risk = (one(probabilities, keras.ops)[0, 0] for one in (task.confidence, task.risk))
    return tf.math.log(sure) - tf.math.log(risk + 1e-30)


def require_same(what: str, found: Answers, expected: Answers) -> None:
    """Raise `ExportError` unless an export's answers are the expected ones."""
    same = (found.exits == expected.exits) & (found.unknown == expected.unknown)
    same &= abs(found.probabilities - expected.probabilities).max(axis=1) <= _TOLERANCE
    same &= np.isclose(found.novelties, expected.novelties, 0.01, _NOVELTY_TOLERANCE)
    # Rounding may tip one image that lies on a threshold, but that excuses no exit altogether.
    if (differing := int((~same).sum())) > 1 or set(expected.exits[same]) != set(expected.exits):
        raise ExportError(
            f"{what} differs from predict on {differing} of {len(same)} check images, so it was "
            "not published. Please report this with your TensorFlow and Keras versions."
        )
