import numpy as np
import pytest
from scipy.special import expit, softmax

from sceneadapt.policy.calibration import Calibration, calibrate_exits
from sceneadapt.task import OneLabel, SeveralLabels


def test_the_temperature_that_made_the_labels_is_recovered_and_noise_is_dropped():
    random = np.random.default_rng(0)
    logits, noise = random.normal(0, 3, (2, 5000, 4))
    truth = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    assert OneLabel().blend([7 * logits, noise], truth)[0][:, 0] == pytest.approx(
        [1 / 7, 0], abs=0.012
    )


def test_a_few_right_answers_do_not_make_certainty():
    truth = np.arange(8) % 2
    logits = 50 * np.eye(2)[truth]
    assert softmax(logits * OneLabel().blend([logits], truth)[0], axis=1).max() == pytest.approx(
        0.9, abs=0.01
    )


def test_only_wrong_early_answers_that_could_be_given_count_as_harms():
    low = np.array([[0.3, 0.7], [0.95, 0.05], [0.6, 0.4], [0.1, 0.9]])
    middle = np.array([[0.9, 0.1], [0.2, 0.8], [0.15, 0.85], [0.1, 0.9]])
    high = np.array([[1, 0], [1, 0], [1, 0], [0, 1]])
    found = calibrate_exits(OneLabel(), [low, middle, high], np.zeros(4, int))
    assert found.floors == pytest.approx((0.6, 0.9), abs=1e-4)
    assert found.harms == pytest.approx((0.7,), abs=1e-4)  # The 0.85 is below its exit's floor.


@pytest.mark.parametrize("images", [20, 99, 420])
def test_about_the_allowed_share_of_new_familiar_images_is_unknown(images):
    random = np.random.default_rng(images)
    scale = 1 / np.log(5)  # As detectors are scaled: the top tenth starts 1 above the median.
    limits = [
        Calibration().with_novelties([random.exponential(scale, images)]).novelty_limits(2, [-1])
        for _ in range(500)
    ]
    assert np.exp(-np.array(limits) / scale).mean() == pytest.approx(0.02, abs=0.003)


@pytest.mark.parametrize("images", [60, 150, 1000])
def test_the_mean_loss_on_new_images_stays_within_the_budget(images):
    random = np.random.default_rng(images)

    def draw(count):
        return [softmax(random.normal((gap, 0, 0), 1, (count, 3)), axis=1) for gap in (1.5, 2, 4)]

    new = draw(40_000)
    confidence, right = (
        np.array([f(p) for p in new]) for f in (lambda p: p.max(1), lambda p: p.argmax(1) == 0)
    )
    confidence[-1] = np.inf
    losses = []
    for _ in range(150):
        threshold = calibrate_exits(OneLabel(), draw(images), np.zeros(images, int)).threshold(2)
        answered = right[(confidence > threshold).argmax(axis=0), np.arange(right.shape[1])]
        losses.append(right[-1].mean() - answered.mean())
    assert 0.005 < np.mean(losses) <= 0.02


def several(random, count):
    """Return a glance's and a closer look's calibrated probabilities, and the truth."""
    glance = random.normal(-2, 4, (count, 6))
    closer = expit(glance + random.normal(0, 1.5, glance.shape))
    return [expit(glance), closer], random.random(glance.shape) < closer


def test_with_several_labels_the_budget_bounds_the_f1_that_new_images_lose():
    random, task, losses, shares = np.random.default_rng(0), SeveralLabels((0.5,) * 6), [], []
    (glance, closer), truth = several(random, 20_000)
    lost = np.maximum(task.credit(closer, truth) - task.credit(glance, truth), 0)
    for _ in range(200):
        threshold = calibrate_exits(task, *several(random, 400)).threshold(2)
        early = task.confidence(glance)[:, 0] > threshold
        losses.append(np.mean(lost * early))
        shares.append(early.mean())
    assert 0.015 < np.mean(losses) <= 0.02
    assert 0.1 < np.mean(shares) < 0.9


def test_each_label_is_calibrated_and_gets_the_threshold_that_suits_its_f1():
    random, task = np.random.default_rng(0), SeveralLabels((0.5,) * 2)
    logits = random.normal((0, -3), (4, 1), (20_000, 2))
    truth = random.random(logits.shape) < expit(logits)
    given = logits * (3, 2) + (1, -2)
    (weights,), bias = task.blend([given], truth)
    assert abs(expit(given * weights + bias) - expit(logits)).mean(axis=0).max() < 0.01
    easy, hard = task.thresholded(expit(logits), truth).thresholds
    assert 0.1 <= hard < 0.2 < 0.4 < easy <= 0.5
