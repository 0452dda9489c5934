import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

import sceneadapt
from sceneadapt.errors import ExportError, ServerError
from sceneadapt.serving.portable import publish_portable
from sceneadapt.serving.sessions import Session, serve
from sceneadapt.serving.tf_serving import publish_saved_model

CHAINS = ("adaptive-tiny", "routed-tiny")


def test_the_next_version_serves_when_every_image_leaves_early_or_is_bad(trained, scenes, tmp_path):
    (tmp_path / "9").mkdir()
    (tmp_path / "batching.config").write_text("tuned")
    path = sceneadapt.export(
        trained(), tmp_path, max_accuracy_drop=100, max_unknown=0, progress=False
    )
    assert path == tmp_path / "10"
    assert (tmp_path / "batching.config").read_text() == "tuned"
    water = np.full((70, 50, 3), (45, 85, 110), np.uint8)
    files = [b"junk", next(scenes.glob("water/*")).read_bytes()]
    served = serve(path, {"pixels": np.stack([0 * water, water]), "image_bytes": files})
    assert served["pixels"]["exit"].tolist() == ["", "low"]
    assert served["pixels"]["status"][0] == "empty"
    assert served["image_bytes"]["status"].tolist() == ["unreadable", "ok"]
    assert served["image_bytes"]["exit"].tolist() == ["unreadable", "low"]
    assert served["image_bytes"]["label"].tolist() == ["", "water"]
    assert served["image_bytes"]["confidence"][0] == 0


@pytest.mark.parametrize("format", ["savedmodel", "onnx", "litert"])
def test_an_export_that_disagrees_with_predict_is_not_published(format, trained, tmp_path):
    network, classifier = trained("single-tiny").network(), trained("single-tiny")
    kernel = network.exits["final"].learned_layer.kernel
    kernel.assign(kernel * 0.5)
    with pytest.raises(ExportError, match="differs from predict"):
        if format == "savedmodel":
            publish_saved_model(network, classifier, tmp_path)
        else:
            publish_portable(network, classifier, tmp_path, format)
    assert not list(tmp_path.iterdir())


def test_the_check_refuses_a_saved_model_that_only_python_could_load(trained, tmp_path):
    model = trained("single-tiny").network().model
    function = tf.function(lambda pixels: {"probabilities": model(pixels)})
    signature = function.get_concrete_function(tf.TensorSpec((None, 32, 32, 3)))
    tf.saved_model.save(model, str(tmp_path), {"serving_pixels": signature})
    with pytest.raises(ExportError, match="Could not find variable"):
        serve(tmp_path, {"pixels": np.zeros((1, 32, 32, 3))})


def test_every_signature_can_be_batched_and_sent_over_rest(exported):
    signatures = Session(exported()).signatures
    names = [name for name in signatures if not name.startswith("__")]
    assert sorted(names) == ["serving_default", "serving_pixels", "serving_spec"]
    for signature in map(signatures.get, names):
        for tensor in (*signature.inputs.values(), *signature.outputs.values()):
            assert tensor.tensor_shape.dim[0].size == -1
            assert tf.as_dtype(tensor.dtype).name in ("string", "uint8", "int32", "float32")
        assert not any(name.endswith("_bytes") for name in signature.outputs)


@pytest.mark.parametrize("name", CHAINS)
def test_the_warm_up_requests_reach_every_exit_by_both_signatures(name, exported):
    session, reached = Session(exported(name)), {}
    file = exported(name) / "assets.extra/tf_serving_warmup_requests"
    for record in tf.data.TFRecordDataset(str(file)).as_numpy_iterator():
        request = PredictionLog.FromString(record).predict_log.request
        signature = request.model_spec.signature_name
        ((given, tensor),) = request.inputs.items()
        assert [given] == list(session.signatures[signature].inputs)
        exits = session.run(signature, tf.make_ndarray(tensor))["exit"]
        assert len(exits) <= 32
        reached.setdefault(signature, set()).update(exits)
    every = {"low", "middle", "high"}
    assert reached == {"serving_default": every, "serving_pixels": every}


def test_the_model_config_is_one_that_tf_serving_parses(exported):
    text = (exported().parent / "models.config").read_text()
    (config,) = text_format.Parse(text, ModelServerConfig()).model_config_list.config
    assert (config.name, config.base_path) == ("scenes", "/models/scenes")


@pytest.mark.parametrize("name", CHAINS)
def test_libtensorflow_s_c_api_gives_predict_s_answers(name, exported, trained, scenes):
    if not (library := os.environ.get("SCENEADAPT_TEST_LIBTENSORFLOW")):
        pytest.skip("SCENEADAPT_TEST_LIBTENSORFLOW is not set")
    signature = Session(exported(name)).signatures["serving_default"]
    found = trained(name).predict([*sorted(scenes.glob("*/*"))[::6], __file__], skip_bad=True)
    job = {
        "library": library,
        "saved_model": str(exported(name)),
        "given": signature.inputs["image_bytes"].name,
        "fetches": {key: one.name for key, one in signature.outputs.items()},
        "files": found.paths,
    }
    line = [sys.executable, Path(__file__).with_name("c_api.py")]
    answers = json.loads(subprocess.check_output(line, input=json.dumps(job), text=True))
    assert answers["label"] == found.labels
    assert answers["exit"] == [*found.exits[:-1], "unreadable"]
    np.testing.assert_allclose(answers["probabilities"], found.probabilities.ravel(), atol=1e-4)


@pytest.mark.skipif(not shutil.which("tensorflow_model_server"), reason="TF Serving is not here")
def test_the_real_server_gives_predict_s_answers(exported, trained, scenes, tmp_path):
    base = exported().parent
    config = (base / "models.config").read_text().replace("/models/scenes", str(base))
    (tmp_path / "models.config").write_text(config)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    line = ["tensorflow_model_server", "--port=0", f"--grpc_socket_path={tmp_path}/grpc"]
    line += [f"--rest_api_port={port}", f"--model_config_file={tmp_path}/models.config"]
    line += ["--enable_batching", f"--batching_parameters_file={base}/batching.config"]
    client = sceneadapt.connect(f"http://127.0.0.1:{port}/v1/models/scenes")
    images = [*sorted(scenes.glob("*/*"))[::6], np.zeros((40, 40, 3), np.uint8)]
    with subprocess.Popen(line) as server:
        try:
            for tries_left in reversed(range(120)):
                try:
                    served = client.predict(images)
                    break
                except ServerError:
                    assert tries_left and server.poll() is None
                    time.sleep(0.5)
        finally:
            server.kill()
    np.testing.assert_allclose(
        served.probabilities, trained().predict(images).probabilities, atol=1e-3
    )
