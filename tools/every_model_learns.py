"""Train every model briefly from random weights on a few real classes, and print its accuracy.

    python tools/every_model_learns.py path/to/eurosat WORK_DIR [MODEL...]

Five classes of 150 images at 64 px (chance is 20%), at a quarter of the width, with BatchNorm.
"""

import sys
import time
from pathlib import Path

import sceneadapt

LEVELS = {
    "SeaLake": "low",
    "Forest": "low",
    "AnnualCrop": "middle",
    "Industrial": "high",
    "Residential": "high",
}
SMALL = {"pretrained": False, "batch_norm": True, "width": 0.25, "epochs": 4}


def main(data: str, work: str, *names: str) -> None:
    """Print each model's accuracy on the test split, and on validation at each stage."""
    manifest, groups = Path(work, "subset.csv"), Path(work, "groups.csv")
    sceneadapt.make_manifest(data, manifest, classes=list(LEVELS), per_class=150, progress=False)
    groups.write_text("\n".join(["class,level", *map(",".join, LEVELS.items())]))
    for name in names or sceneadapt.list_models():
        routed = {"groups": groups, "router": SMALL} if name.startswith("vgg16-star") else {}
        started = time.perf_counter()
        model = sceneadapt.train(
            manifest, Path(work, name), model=name, progress=False, **SMALL, **routed
        )
        validation = model.folder.card.provenance["validation_accuracy"]
        test = sceneadapt.evaluate(model, manifest, progress=False).accuracy
        stages = ", ".join(f"{stage} {accuracy:.0%}" for stage, accuracy in validation.items())
        print(
            f"{name}: test {test:.0%} (validation: {stages}), {time.perf_counter() - started:.0f} "
            "s",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
