import numpy as np

from sceneadapt.models.assembly import Network
from sceneadapt.models.weights import get_weights
from sceneadapt.spec.catalog import make_spec
from sceneadapt.spec.inputs import InputSpec
from sceneadapt.spec.recipe import Recipe
from sceneadapt.training.initial_weights import start_network


def test_thinning_away_channels_that_add_nothing_changes_no_feature():
    spec = make_spec("adaptive", "ab", InputSpec(size=64))
    spec = spec.model_copy(update={"exits": spec.exits[:1]})
    weights = get_weights(Network(spec).layers)
    for block in ("4.0", "4.1", "5.0"):
        for name in ("conv_pwl", "se.conv_reduce"):
            weights[f"low-blocks.{block}.{name}/kernel"][:, :, ::2] = 0
    thin = spec.model_copy(update={"exits": (spec.exits[0].model_copy(update={"expansion": 0.6}),)})
    networks = [start_network(one, Recipe(), {}, weights) for one in (spec, thin)]
    pixels = {"pixels": np.random.default_rng(0).uniform(0, 255, (2, 64, 64, 3))}
    wide, narrow = (
        one.between(["pixels"], ["low_pooled"])(pixels)["low_pooled"] for one in networks
    )
    assert networks[1].model.count_params() < 0.85 * networks[0].model.count_params()
    np.testing.assert_allclose(narrow, wide, atol=1e-4 * np.ptp(wide))
