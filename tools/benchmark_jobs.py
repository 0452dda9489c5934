"""The measurements that `benchmark.py` takes inside Python. Each prints one line of JSON."""

import csv
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import sceneadapt


def timed(call: Callable[[], object]) -> float:
    """Return how many seconds a call takes."""
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def held_out(manifest: str) -> tuple[list[str], np.ndarray]:
    """Return the paths and labels of the test split."""
    with open(manifest) as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "test"]
    paths = [str(Path(manifest).parent / row["path"]) for row in rows]
    return paths, np.array([row.get("label") for row in rows])


def rate(model: str, manifest: str, repeat: str, early_exit: str) -> dict[str, float]:
    """Time `predict` from files as the peer times itself: after loading and 16 images."""
    classifier = sceneadapt.load(model, early_exit=early_exit == "on")
    paths, _ = held_out(manifest)
    classifier.predict(paths[:16])
    seconds = timed(lambda: classifier.predict(paths * int(repeat)))
    return {"images_per_second": len(paths) * int(repeat) / seconds}


def convert(manifest: str, out: str, suffix: str) -> dict[str, float]:
    """Save the test images in another format, with a manifest of their own."""
    from PIL import Image

    Path(out).with_suffix("").mkdir(exist_ok=True)
    rows = ["path,label,split"]
    for number, (path, label) in enumerate(zip(*held_out(manifest), strict=True)):
        name = f"{Path(out).stem}/{number}.{suffix}"
        Image.open(path).save(Path(out).parent / name)
        rows.append(f"{name},{label},test")
    Path(out).write_text("\n".join(rows))
    return {}


def saved_model(model: str, manifest: str, base: str) -> dict[str, float]:
    """Time versions 1 and 2 on batches of 32 encoded images, and compare the first's labels."""
    import tensorflow as tf

    paths, _ = held_out(manifest)
    batches = [[Path(p).read_bytes() for p in paths[i : i + 32]] for i in range(0, len(paths), 32)]
    loaded = {"on": tf.saved_model.load(f"{base}/1"), "off": tf.saved_model.load(f"{base}/2")}

    def serve(key: str) -> list[str]:
        call = loaded[key].signatures["serving_default"]
        answers = [call(image_bytes=tf.constant(batch))["label"].numpy() for batch in batches]
        return [label.decode() for label in np.concatenate(answers)]

    rounds = [{key: timed(lambda key=key: serve(key)) for key in loaded} for _ in range(3)]
    rates = {key: len(paths) / statistics.median(one[key] for one in rounds) for key in loaded}

    classifier = sceneadapt.load(model)
    return rates | {"agreement": np.mean(np.equal(classifier.predict(paths).labels, serve("on")))}


def predict(model: str, folder: str) -> dict[str, float]:
    """Time one call on a loaded model."""
    classifier = sceneadapt.load(model)
    return {"seconds": timed(lambda: classifier.predict(folder))}


def evaluate(model: str, folder: str) -> dict[str, float]:
    """Time one call on a loaded model."""
    classifier = sceneadapt.load(model)
    return {"seconds": timed(lambda: sceneadapt.evaluate(classifier, folder, split="all"))}


def data(_: str, folder: str) -> dict[str, float]:
    """Time one call."""
    describe = sceneadapt.describe_data
    return {"seconds": timed(lambda: describe(folder))}


def explain(model: str, folder: str) -> dict[str, float]:
    """Time one call that writes no files, once TensorFlow has been imported."""
    classifier = sceneadapt.load(model)
    classifier.network()
    return {"seconds": timed(lambda: sceneadapt.explain(classifier, folder))}


def faithfulness(model: str, manifest: str) -> dict[str, float]:
    """Measure the default maps on 200 test images from across the classes."""
    paths = np.random.default_rng(0).permutation(held_out(manifest)[0])[:200]
    return sceneadapt.faithfulness(model, paths)


def mosaic(manifest: str, path: str, layout: str) -> dict[str, float]:
    """Write an uncompressed GeoTIFF of 20,000 px a side, made of the test scenes over and over."""
    import cv2
    import rasterio

    side = 20_000
    scenes = np.stack([cv2.imread(one)[..., ::-1] for one in held_out(manifest)[0]])
    tile, random = scenes.shape[1], np.random.default_rng(0)
    count = -(-side // tile)
    place = "EPSG:32633", rasterio.Affine(1, 0, 500_000, 0, -1, 4_000_000)
    with rasterio.open(
        path, "w", "GTiff", side, side, 3, *place, "uint8", tiled=layout == "tiled"
    ) as out:
        for top in range(0, side, tile):
            row = np.hstack(random.choice(scenes, count))[: side - top, :side]
            out.write(np.moveaxis(row, -1, 0), window=((top, top + len(row)), (0, side)))
    return {"tiles": count**2}


if __name__ == "__main__":
    jobs = {
        job.__name__: job
        for job in (
            rate,
            convert,
            saved_model,
            predict,
            evaluate,
            data,
            explain,
            faithfulness,
            mosaic,
        )
    }
    print(json.dumps(jobs[sys.argv[1]](*sys.argv[2:])))
