"""Store small outputs of timm's own models, for the tests to hold our backbones to.

    python tools/make_reference_outputs.py

Run it in an environment with `torch` and `timm`; it does not import sceneadapt. It writes
`tests/models/reference_outputs.npz`: one synthetic image, and each model's last feature map and
its features just before the classifier. Models in `SYNTHETIC` get random weights that the tests
draw again, so their mappings are checked without a download.
"""

import json
import runpy
from pathlib import Path

import numpy as np
import timm
import torch

PUBLISHED = {
    "mobilenet-v3": "mobilenetv3_large_100.ra_in1k",
    "resnet18": "resnet18.a1_in1k",
    "adaptive-large": "convnext_tiny.fb_in22k",
    "vgg16": "vgg16.tv_in1k",
}
SYNTHETIC = {"vgg19": "vgg19.tv_in1k", "mobilenet-v1": "mobilenetv1_100.ra4_e3600_r224_in1k"}
TESTS = Path(__file__).parents[1] / "tests" / "models"


def main() -> None:
    """Run each model on the image and save the arrays."""
    synthetic_weights = runpy.run_path(TESTS / "synthetic_weights.py")["synthetic_weights"]
    rows, columns = np.mgrid[:224, :224]
    waves = [np.sin(rows / a + columns / b) for a, b in ((3, 7), (11, -4), (-5, 9))]
    blocks = np.random.default_rng(0).normal(0, 40, (8, 8, 3)).repeat(28, 0).repeat(28, 1)
    image = np.clip(128 + 60 * np.dstack(waves) + blocks, 0, 255).astype(np.uint8)
    arrays = {"image": image}
    for name, timm_name in (PUBLISHED | SYNTHETIC).items():
        model = timm.create_model(timm_name, pretrained=name in PUBLISHED).eval()
        if name in SYNTHETIC:
            shapes = {key: list(one.shape) for key, one in model.state_dict().items() if one.ndim}
            weights = {key: torch.tensor(one) for key, one in synthetic_weights(shapes).items()}
            model.load_state_dict(model.state_dict() | weights)
            arrays[f"{name}/shapes"] = json.dumps(shapes)
        mean, deviation = model.pretrained_cfg["mean"], model.pretrained_cfg["std"]
        batch = torch.tensor((image / 255 - mean) / deviation).float().permute(2, 0, 1)[None]
        with torch.no_grad():
            last_map = model.forward_features(batch)
            if name == "adaptive-large":  # Its exits read the pooled map as it is.
                model.head.norm = torch.nn.Identity()
            arrays[f"{name}/map"] = last_map[0, ::8].permute(1, 2, 0).numpy()  # Every 8th channel.
            arrays[f"{name}/features"] = model.forward_head(last_map, pre_logits=True)[0].numpy()
    np.savez_compressed(TESTS / "reference_outputs.npz", **arrays)


if __name__ == "__main__":
    main()
