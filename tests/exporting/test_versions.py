import numpy as np
import pytest

import sceneadapt
from sceneadapt.errors import ExportError
from sceneadapt.exporting.parity import serve
from sceneadapt.exporting.versions import publish_saved_model


def test_the_next_version_serves_when_every_image_leaves_early_or_is_bad(trained, scenes, tmp_path):
    (tmp_path / "9").mkdir()
    path = sceneadapt.export(trained(), tmp_path, max_accuracy_drop=100, progress=False)
    assert path == tmp_path / "10"
    good = next(scenes.glob("water/*"))
    served = serve(path, np.zeros((2, 70, 50, 3), np.uint8), [b"junk", good.read_bytes()])
    assert served["serving_pixels"]["exit"].tolist() == ["low", "low"]
    assert served["serving_default"]["exit"].tolist() == ["unreadable", "low"]
    assert served["serving_default"]["label"].tolist() == ["", "water"]
    assert served["serving_default"]["confidence"][0] == 0


def test_an_export_that_disagrees_with_predict_gets_no_number(trained, tmp_path):
    network = trained("single-tiny").network()
    kernel = network.exits["final"].learned_layer.kernel
    kernel.assign(kernel * 0.5)
    with pytest.raises(ExportError, match="differs from predict"):
        publish_saved_model(network, trained("single-tiny").predictor(), tmp_path)
    assert not list(tmp_path.iterdir())
