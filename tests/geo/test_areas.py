import numpy as np
import pytest

from sceneadapt.geo.areas import corrected


def test_the_worked_example_of_olofsson_et_al_comes_out():
    hectares = 0.09 * np.array([200_000, 150_000, 3_200_000, 6_450_000])
    counts = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
    estimate, _, high = corrected(hectares, counts)
    assert estimate == pytest.approx([21_158, 11_686, 285_770, 581_386], abs=1)
    assert high - estimate == pytest.approx([6_158, 3_756, 15_510, 16_282], abs=2)


def test_a_mapped_class_without_labels_could_be_anything():
    estimate, low, high = corrected(np.array([90.0, 10.0]), np.array([[5, 0], [0, 0]]))
    assert (estimate.tolist(), low.tolist(), high.tolist()) == ([90, 10], [90, 0], [100, 10])
