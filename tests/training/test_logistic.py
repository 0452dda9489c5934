import numpy as np
import pytest

from sceneadapt.task import OneLabel
from sceneadapt.training.logistic import Logistic
from sceneadapt.training.strategy import get_distribution


@pytest.mark.parametrize("present", [[0, 2], [0, 1, 3]])
def test_it_separates_the_classes_that_it_has_seen_by_the_leading_features(present):
    random = np.random.default_rng(0)
    labels = random.choice(present, 600)
    features = np.hstack([np.eye(4)[labels] * 9, np.zeros((600, 2))]) + random.normal(
        40, 1, (600, 6)
    )
    logistic = Logistic(OneLabel(), 4, 4, labels, np.arange(600) % 2)
    logistic.add(np.arange(600), features)
    kernel, bias = logistic.solve(6, 1, get_distribution("cpu"))
    assert ((features @ kernel + bias).argmax(axis=1) == labels).all()
    assert not kernel[4:].any()
