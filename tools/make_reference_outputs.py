"""Store small outputs of timm's own models, for the tests to hold our backbones to.

    python tools/make_reference_outputs.py

Run it in an environment with `torch` and `timm`; it does not import sceneadapt. It writes
`tests/models/reference_outputs.npz`: one synthetic image, and each model's last feature map and
its features just before the classifier.
"""

from pathlib import Path

import numpy as np
import timm
import torch

MODELS = {"mobilenet-v3": "mobilenetv3_large_100.ra_in1k", "resnet18": "resnet18.a1_in1k"}
TARGET = Path(__file__).parents[1] / "tests" / "models" / "reference_outputs.npz"


def main() -> None:
    """Run each model on the image and save the arrays."""
    rows, columns = np.mgrid[:64, :64]
    waves = [np.sin(rows / a + columns / b) for a, b in ((3, 7), (11, -4), (-5, 9))]
    noise = np.random.default_rng(0).normal(0, 20, (64, 64, 3))
    image = np.clip(128 + 80 * np.dstack(waves) + noise, 0, 255).astype(np.uint8)
    arrays = {"image": image}
    for name, timm_name in MODELS.items():
        model = timm.create_model(timm_name, pretrained=True).eval()
        mean, deviation = model.pretrained_cfg["mean"], model.pretrained_cfg["std"]
        batch = torch.tensor((image / 255 - mean) / deviation).float().permute(2, 0, 1)[None]
        with torch.no_grad():
            last_map = model.forward_features(batch)
            arrays[f"{name}/map"] = last_map[0].permute(1, 2, 0).numpy()
            arrays[f"{name}/features"] = model.forward_head(last_map, pre_logits=True)[0].numpy()
    np.savez_compressed(TARGET, **arrays)


if __name__ == "__main__":
    main()
