import numpy as np
import pytest

from sceneadapt.spec.explanations import find_regions


@pytest.mark.parametrize("warmth", [0, 10])
def test_two_peaks_are_two_regions_however_warm_the_rest_is(warmth):
    rows, columns = np.mgrid[:7, :7]
    peaks = sum(np.exp(-((rows - at) ** 2 + (columns - at) ** 2) / 2) for at in (1, 5))
    regions = find_regions((peaks + warmth).astype(np.float32), 70)
    assert sorted((one[15, 15], one[55, 55]) for one in regions) == [(False, True), (True, False)]
    assert np.sum(regions) <= 0.201 * 70**2
