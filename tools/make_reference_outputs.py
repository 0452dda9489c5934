"""Store small outputs of the publishers' own models, for the tests to hold our backbones to.

    python tools/make_reference_outputs.py

Run it in an environment with `torch`, `timm` and `transformers`, but not sceneadapt. It writes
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
import transformers

PUBLISHED = {
    "mobilenet-v3": "mobilenetv3_large_100.ra_in1k",
    "resnet18": "resnet18.a1_in1k",
    "vgg16": "vgg16.tv_in1k",
}
SYNTHETIC = {"vgg19": "vgg19.tv_in1k", "mobilenet-v1": "mobilenetv1_100.ra4_e3600_r224_in1k"}
TESTS = Path(__file__).parents[1] / "tests" / "models"


@torch.no_grad()
def dinov2(image: np.ndarray) -> dict[str, np.ndarray]:
    """Return the patches of three blocks beside the class token, as `adaptive-large` reads them."""
    model = transformers.Dinov2Model.from_pretrained("facebook/dinov2-small", use_kernels=False)
    scaled = (image / 255 - timm.data.IMAGENET_DEFAULT_MEAN) / timm.data.IMAGENET_DEFAULT_STD
    found = model(torch.tensor(scaled).float().permute(2, 0, 1)[None], output_hidden_states=True)
    patches = [model.layernorm(found.hidden_states[number])[0, 1:] for number in (6, 9, 12)]
    cells = (
        torch.cat([*patches, found.pooler_output.expand(256, -1)], 1).reshape(16, 16, -1).numpy()
    )
    return {"adaptive-large/map": cells[..., ::8], "adaptive-large/features": cells.mean((0, 1))}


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
            arrays[f"{name}/map"] = last_map[0, ::8].permute(1, 2, 0).numpy()  # Every 8th channel.
            arrays[f"{name}/features"] = model.forward_head(last_map, pre_logits=True)[0].numpy()
    arrays |= dinov2(image)
    np.savez_compressed(TESTS / "reference_outputs.npz", **arrays)


if __name__ == "__main__":
    main()
