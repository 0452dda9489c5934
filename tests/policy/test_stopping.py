import numpy as np
import pytest

from sceneadapt.errors import SettingError
from sceneadapt.policy.calibration import NEVER, Calibration
from sceneadapt.policy.chain import replay
from sceneadapt.policy.stopping import Policy
from sceneadapt.spec.catalog import make_spec
from sceneadapt.spec.inputs import InputSpec

HARMS = (0.99, 0.9, 0.8, 0.7)


@pytest.mark.parametrize(
    ("images", "points", "threshold"),
    [
        (198, 0.5, NEVER),
        (199, 0.5, 0.99),
        (399, 0.5, 0.9),
        (399, 1, 0.7),
        (399, 2, 0),
        (9999, 0, NEVER),
    ],
)
def test_the_threshold_allows_the_harms_that_the_conformal_bound_allows(images, points, threshold):
    assert Calibration(images=images, harms=HARMS).threshold(points) == threshold


def test_an_easy_validation_split_does_not_let_an_exit_answer_below_its_floor():
    spec = make_spec("adaptive-tiny", "abc", InputSpec(size=32))
    policy = Policy(spec, Calibration(images=399, harms=(0.6,), floors=(0.4, 0.7)))
    outputs = dict.fromkeys(spec.exit_names, np.array([[0.35, 0.35, 0.3], [0.5, 0.3, 0.2]]))
    done = [policy.decide(index, outputs).done[:, 0].tolist() for index in range(3)]
    assert done == [[False, True], [False, False], [True, True]]


def test_early_exit_can_be_turned_off():
    assert Calibration(images=9999, harms=HARMS).threshold(early_exit=False) == NEVER


@pytest.mark.parametrize("points", [-1, 101, float("nan")])
def test_a_budget_must_be_percentage_points(points):
    with pytest.raises(SettingError, match="0 to 100"):
        Calibration().threshold(points)


def test_a_router_s_doubt_lowers_confidence_and_keeps_the_label():
    groups = {"low": ["d"], "middle": ["c", "a"], "high": ["b"]}
    spec = make_spec("routed-tiny", "abcd", InputSpec(size=32), groups=groups)
    outputs = {"middle": np.array([[0.25, 0.75]]), "route": np.array([[0.3, 0.4, 0.3]])}
    spread = Policy(spec, Calibration()).decide(1, outputs).probabilities
    np.testing.assert_allclose(spread, [[0.45, 0.15, 0.25, 0.15]])


def test_a_glance_answers_only_what_is_sure_and_familiar_and_the_last_exit_may_say_unknown():
    spec = make_spec("adaptive", "ab", InputSpec(size=32))
    sure = np.where(np.arange(99) < 10, 0.5, 0.9)
    calibration = Calibration(images=999, floors=(0.6,))
    calibration = calibration.with_novelties([np.arange(99.0), np.arange(99.0)[::-1]], [sure])
    novelty = np.array([[10], [96], [99]])  # The glance's limit is 93, and the last exit's 97.
    outputs = dict.fromkeys(["low", "high"], np.array([[0.9, 0.1]] * 3))
    outputs |= dict.fromkeys(["low_novelty", "high_novelty"], novelty)
    found = replay(Policy(spec, calibration), outputs)
    assert (found.exits.tolist(), found.unknown.tolist()) == ([0, 1, 1], [False, False, True])
    found = replay(Policy(spec, calibration, max_unknown=0), outputs)
    assert not found.exits.any() and not found.unknown.any()
