import cv2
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


def test_the_script_reads_large_and_oblong_files_as_predict_does(
    trained, scenes, run_script, tmp_path
):
    noise = np.random.default_rng(0).integers(-40, 40, (300, 300, 3))
    large = cv2.resize(cv2.imread(str(next(scenes.glob("river/*")))), (300, 300)) + noise
    files = []
    for name, height in (("large.jpg", 300), ("oblong.jpg", 70), ("oblong.png", 50)):
        files.append(tmp_path / name)
        cv2.imwrite(str(files[-1]), large[:height].clip(0, 255).astype(np.uint8))
    folder = sceneadapt.export(trained(), tmp_path / "new", format="onnx", progress=False)
    np.testing.assert_allclose(
        run_script(folder, files)[1], trained().predict(files).confidences, atol=1e-4
    )


def test_a_portable_export_never_lands_among_a_server_s_versions(trained, exported):
    with pytest.raises(OutputError, match="not empty"):
        sceneadapt.export(trained(), exported().parent, format="onnx")
