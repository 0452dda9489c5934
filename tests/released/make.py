"""Write the stored files of one format version, with the answers that they gave then.

    python make.py version_1

Run it once, with the released commit installed. `version_1` was written by 9d8a656. The scenes are
synthetic, and the study log is scripted.
"""

import json
import os
import shutil
import sys
from pathlib import Path

import cv2
import numpy as np
import rasterio

import sceneadapt
from sceneadapt.data.synthetic import write_scenes

GROUPS = "class,level\nwater,low\nforest,middle\nriver,high\ntown,high\n"


def write_data():
    write_scenes(Path("scenes"), per_class=15, size=16)
    for name in ("farmland", "village"):
        shutil.rmtree(f"scenes/{name}")
    for path in sorted(Path("scenes").glob("*/*_000[0-4].png")):
        values = cv2.imread(str(path))[..., [2, 1, 0, 1]].astype("uint16") * 20
        target = Path("bands", path.parent.name, f"{path.stem}.tif")
        target.parent.mkdir(parents=True, exist_ok=True)
        place = "EPSG:32633", rasterio.Affine(2, 0, 500_000, 0, -2, 4_000_000)
        with rasterio.open(target, "w", "GTiff", 16, 16, 4, *place, "uint16") as raster:
            raster.write(np.moveaxis(values, -1, 0))


def write_models():
    sceneadapt.train("scenes", "run", model="adaptive-tiny", epochs=40, max_accuracy_drop=20)
    Path("groups.csv").write_text(GROUPS)
    small = {"width": 0.04, "pretrained": False, "effort": "quick"}
    others = {
        "routed": {"data": "scenes", "model": "vgg16-star-d", "groups": "groups.csv", "size": 32}
        | {"router": small | {"model": "lenet", "width": 0.3}},
        "multispectral": {"data": "bands", "model": "lenet", "bands": (4, 1, 3), "width": 0.3},
    }
    for name, settings in others.items():
        sceneadapt.train(out="scratch", **small | settings).path.rename(name)
        shutil.rmtree("scratch")
    os.remove("groups.csv")
    Path("run/.lock").unlink(missing_ok=True)
    split = Path("run/split.csv")
    split.write_text(split.read_text().replace(os.getcwd(), ".."))


def write_log():
    sceneadapt.make_study("scenes", "study", per_class=2).unlink()
    study = json.loads(Path("study/study.json").read_text())
    rows = ["version,study,volunteer,trial,task,image,showing,correct,milliseconds"]
    for place, image in enumerate(study["images"]):
        trials = [f"memory,{image},{n},{'no' if 0 < n <= place % 3 else 'yes'}," for n in range(3)]
        for trial in (*trials, f"yes-no,{image},,yes,{900 + 150 * place}"):
            rows.append(f"1,{study['study']},scripted,{len(rows)},{trial}")
    Path("study/logs/scripted.csv").write_text("\n".join(rows) + "\n")


def answers():
    found = {"study": sceneadapt.score_complexity("scenes", logs="study/logs").classes}
    for name, data in (("run", "scenes"), ("routed", "scenes"), ("multispectral", "bands")):
        predictions = sceneadapt.predict(name, data)
        found[name] = {
            "data": data,
            "labels": predictions.labels,
            "exits": predictions.exits,
            "confidences": predictions.confidences.tolist(),
            "fullest": sceneadapt.predict(name, data, early_exit=False).confidences.tolist(),
            "test": sceneadapt.evaluate(name, data).predictions.paths,
        }
    return found


if __name__ == "__main__":
    os.mkdir(sys.argv[1])
    os.chdir(sys.argv[1])
    write_data()
    write_models()
    write_log()
    Path("answers.json").write_text(json.dumps(answers()))
