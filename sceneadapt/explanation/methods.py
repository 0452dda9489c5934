"""The ways to make an attention map, each on a flat one-output view of an exit."""

from collections.abc import Callable, Sequence

import keras
import numpy as np

from sceneadapt.data.reader import resize
from sceneadapt.errors import SettingError
from sceneadapt.models.assembly import TAP, Network
from sceneadapt.models.devices import part_runner
from sceneadapt.models.heads import flattens
from sceneadapt.models.saving import float32_policy
from sceneadapt.models.weights import get_weights, set_weights
from sceneadapt.spec.model import PIXELS, Exit, Spec

FEWEST_CELLS = 7
_SCORE_CAM_CHANNELS = 48  # Each costs a pass through the network; the most varied are kept.

# From images as `read_image` gives them, and a class of the exit for each, to `[n, cells, cells]`.
Mapper = Callable[[np.ndarray, Sequence[int]], np.ndarray]


def allows_cam(exit: Exit) -> bool:
    """Whether the exit is a linear layer on averaged features, which is what CAM assumes."""
    return exit.head in ("linear", "googlenet")


def require_valid(method: str, spec: Spec, exit: Exit) -> None:
    """Refuse CAM where its equation does not hold."""
    if method == "cam" and not allows_cam(exit):
        why = (
            "also reads every stage's deviations"
            if exit.head == "evidence"
            else "has a hidden layer"
        )
        raise SettingError(
            f"CAM needs a linear head on averaged features, but the head of {spec.name} {why}. "
            "Use --method grad-cam, which extends CAM to any head."
        )


def make_mapper(method: str, network: Network, exit: Exit, device: str) -> tuple[Mapper, str]:
    """Return a method for an exit, and a note on where it looks.

    The last stage makes the most faithful maps. Where it has too few cells, the image is enlarged
    if the head allows that and it takes no more than doubling; otherwise an earlier stage serves.
    CAM's equation holds only at the last stage, so it always enlarges.
    """
    size, note = network.spec.input.size, ""
    cells = network.shape(network.exits[exit.name].stages[exit.stage])[0]
    enough = FEWEST_CELLS * 2 ** round(np.log2(exit.scale / cells))
    mild = exit.scale == size and enough <= 2 * size and not flattens(exit.head)
    if cells < FEWEST_CELLS and (mild or method == "cam"):
        network, exit = _enlarged(network, exit, size := enough)
        note = f" with the image enlarged to {size} px"
    stages = network.exits[exit.name].stages
    fine = [name for name, tensor in stages.items() if network.shape(tensor)[0] >= FEWEST_CELLS]
    stage = fine[-1] if fine else next(iter(stages))
    start = PIXELS if method == "score-cam" else stages[stage]
    run = None if start == PIXELS else part_runner(network, exit.scale, PIXELS, [start], device)
    finish = (
        _cam(network, exit)
        if method == "cam"
        else _keras_vis(method, network, exit, start, stages[stage])
    )

    def mapper(images: np.ndarray, classes: Sequence[int]) -> np.ndarray:
        known = {PIXELS: np.stack([resize(image, size) for image in images])}
        with keras.device(f"{device}:0"):
            return finish((run(known) if run else known)[start], classes)

    return mapper, f"{stage} of the {exit.name} exit{note}"


def _enlarged(network: Network, exit: Exit, size: int) -> tuple[Network, Exit]:
    spec = network.spec
    exits = [
        one.model_copy(update={"scale": size}) if one.scale == exit.scale else one
        for one in spec.exits
    ]
    changes = {
        "input": spec.input.model_copy(update={"size": size}),
        "exits": tuple(exits),
        "router": None,
    }
    with float32_policy():
        larger = Network(spec.model_copy(update=changes))
    # Another exit's head may be tied to the old size; this exit's way does not pass through it.
    weights = get_weights(network.model.layers)
    set_weights(larger.between([PIXELS], [exit.name]).layers, weights)
    return larger, exits[spec.exits.index(exit)]


def _cam(network: Network, exit: Exit) -> Mapper:
    """Equation 1 of the scene complexity paper. A map's mean is its class's logit less the bias."""
    kernel = network.exits[exit.name].learned_layer.kernel.numpy()
    return lambda features, classes: np.einsum("nhwk,kn->nhw", features, kernel[:, classes])


def _keras_vis(method: str, network: Network, exit: Exit, start: str, tap: str) -> Mapper:
    """A method of tf-keras-vis, from the tensor `start`.

    A gradient needs only the layers after the tap. What an evidence head adds from elsewhere is a
    constant to it, and is given as zeros.
    """
    from tf_keras_vis.gradcam import Gradcam
    from tf_keras_vis.gradcam_plus_plus import GradcamPlusPlus
    from tf_keras_vis.scorecam import Scorecam
    from tf_keras_vis.utils.scores import CategoricalScore

    kinds = {"grad-cam": Gradcam, "grad-cam++": GradcamPlusPlus, "score-cam": Scorecam}
    with float32_policy():
        model = network.tapped(start, tap, network.exits[exit.name].logits)
    visualise = kinds[method](model, clone=False)
    channels = min(_SCORE_CAM_CHANNELS, network.shape(tap)[-1])

    def batch(given: np.ndarray, classes: Sequence[int], **extra: int) -> np.ndarray:
        zeros = [np.zeros((len(given), *one.shape[1:]), np.float32) for one in model.inputs[1:]]
        maps = visualise(
            CategoricalScore([int(one) for one in classes]),
            [given.astype(np.float32), *zeros],
            penultimate_layer=TAP,
            seek_penultimate_conv_layer=False,
            expand_cam=False,
            normalize_cam=False,
            **extra,
        )
        return np.asarray(maps, np.float32)

    def one_by_one(given: np.ndarray, classes: Sequence[int]) -> np.ndarray:
        # Score-CAM picks its channels once a call, so an image's map would depend on its batch.
        pairs = zip(given, classes, strict=True)
        return np.concatenate([batch(image[None], [one], max_N=channels) for image, one in pairs])

    return one_by_one if method == "score-cam" else batch
