"""The ways to make an attention map, each on a flat one-output view of an exit."""

from collections.abc import Callable, Sequence

import keras
import numpy as np

from sceneadapt.core.spec import PIXELS, Exit, Spec
from sceneadapt.data.images import resize
from sceneadapt.errors import SettingError
from sceneadapt.models.assembly import TAP, Network
from sceneadapt.models.devices import part_runner
from sceneadapt.models.storage import float32_policy
from sceneadapt.models.weights import get_weights, set_weights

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


def cam(network: Network, exit: Exit, device: str) -> tuple[Mapper, str]:
    """Return equation 1 of the scene complexity paper, and a note on where it looks.

    A map's mean is its class's logit less the bias. The equation holds only at the last stage, so
    where that has too few cells the image is enlarged.
    """
    size = network.spec.pixels.size
    last = network.exits[exit.name].stages[exit.stage]
    note = f"{exit.stage} of the {exit.name} exit"
    if network.shape(last)[0] < FEWEST_CELLS:
        stride = 2 ** round(np.log2(size / network.shape(last)[0]))
        size = FEWEST_CELLS * stride
        network = _at_size(network, exit, size)
        last = network.exits[exit.name].stages[exit.stage]
        note += f", with the image enlarged to {size} px"
    run = part_runner(network, size, PIXELS, [last], device)
    kernel = network.exits[exit.name].learned_layer.kernel.numpy()

    def mapper(images: np.ndarray, classes: Sequence[int]) -> np.ndarray:
        features = run({PIXELS: np.stack([resize(image, size) for image in images])})[last]
        return np.einsum("nhwk,kn->nhw", features, kernel[:, classes])

    return mapper, note


def _at_size(network: Network, exit: Exit, size: int) -> Network:
    spec = network.spec
    changes = {
        "pixels": spec.pixels.model_copy(update={"size": size}),
        "exits": (exit.model_copy(update={"scale": size}),),
        "router": None,
    }
    with float32_policy():
        larger = Network(spec.model_copy(update=changes))
    set_weights(larger.layers, get_weights(network.model.layers))
    return larger


def through_keras_vis(method: str, network: Network, exit: Exit, device: str) -> tuple[Mapper, str]:
    """Return a method of tf-keras-vis at the exit's last stage with enough cells, and a note."""
    from tf_keras_vis.gradcam import Gradcam
    from tf_keras_vis.gradcam_plus_plus import GradcamPlusPlus
    from tf_keras_vis.scorecam import Scorecam
    from tf_keras_vis.utils.scores import CategoricalScore

    stages = network.exits[exit.name].stages
    fine = [name for name, tensor in stages.items() if network.shape(tensor)[0] >= FEWEST_CELLS]
    stage = fine[-1] if fine else next(iter(stages))
    kinds = {"grad-cam": Gradcam, "grad-cam++": GradcamPlusPlus, "score-cam": Scorecam}
    with float32_policy():
        visualise = kinds[method](
            network.tapped(stages[stage], network.exits[exit.name].logits), clone=False
        )
    extra = (
        {"max_N": min(_SCORE_CAM_CHANNELS, network.shape(stages[stage])[-1])}
        if method == "score-cam"
        else {}
    )

    def mapper(images: np.ndarray, classes: Sequence[int]) -> np.ndarray:
        # Score-CAM picks its channels once a call, so an image's map would depend on its batch.
        step = 1 if extra else len(images)
        with keras.device(f"{device}:0"):
            maps = [
                visualise(
                    CategoricalScore([int(one) for one in classes[start : start + step]]),
                    images[start : start + step].astype(np.float32),
                    penultimate_layer=TAP,
                    seek_penultimate_conv_layer=False,
                    expand_cam=False,
                    normalize_cam=False,
                    **extra,
                )
                for start in range(0, len(images), step)
            ]
        return np.concatenate(maps).astype(np.float32)

    return mapper, f"{stage} of the {exit.name} exit"
