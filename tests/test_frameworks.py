import os
import subprocess
import sys

import pytest

ASK = "; import os; print(os.environ.get('TF_ENABLE_ONEDNN_OPTS'))"


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="oneDNN is asked for only on x86")
@pytest.mark.parametrize(
    ("imports", "value"),
    [
        ("import sceneadapt", "1"),
        ("import sys; sys.modules['tensorflow'] = sys; import sceneadapt", "None"),
    ],
)
def test_a_process_and_its_children_get_the_same_kernels_in_either_order(imports, value):
    clean = {name: one for name, one in os.environ.items() if name != "TF_ENABLE_ONEDNN_OPTS"}
    printed = subprocess.check_output([sys.executable, "-c", imports + ASK], env=clean, text=True)
    assert printed.strip() == value
