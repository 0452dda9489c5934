import numpy as np
import pytest

import sceneadapt
from sceneadapt.errors import OutputError


@pytest.mark.parametrize("format", ["onnx", "litert"])
def test_a_multispectral_export_carries_its_bands_and_scaling(
    format, multispectral, run_script, tmp_path
):
    classifier, files = multispectral
    folder = sceneadapt.export(classifier, tmp_path / "new", format=format, progress=False)
    labels, confidences, exits = run_script(folder, files)
    found = classifier.predict(files)
    assert (labels, exits) == (found.labels, found.exits)
    np.testing.assert_allclose(confidences, found.confidences, atol=1e-3)


def test_a_portable_export_never_lands_among_a_server_s_versions(trained, exported):
    with pytest.raises(OutputError, match="not empty"):
        sceneadapt.export(trained(), exported().parent, format="onnx")
