"""Measure training and mapping from labels on the ground."""

import sys
from pathlib import Path

import cv2
import numpy as np
import pyogrio
import pyproj
import rasterio
import shapely
from benchmark import COMMAND, run
from measuring import main, read_rows
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import f1_score

import sceneadapt
from sceneadapt.geo.sources import list_labelled

PLACE = "EPSG:32633", rasterio.Affine(0.3, 0, 500_000, 0, -0.3, 4_000_000)
# A child's peak memory starts at its parent's, so each command gets a small parent of its own.
ALONE = """
import json, resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(json.dumps({"megabytes": resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024}))
"""
SETS = {
    "brandenburg": ("landuse.gpkg", "", "fclass"),
    "north_carolina": ("landsat96_points.shp", "landsat7_2000.tif", None),
}


def forest(data: Path, work: Path) -> None:
    """Three spatial splits, against a random forest on the same scenes' band statistics."""
    for name, (labels, imagery, column) in SETS.items():
        options, scores = {"imagery": data / name / imagery, "tile": "160m"}, []
        for seed in range(3):
            out, quiet = work / f"{name}-{seed}", {"label_column": column, "progress": False}
            model = sceneadapt.train(
                data / name / labels, out, seed=seed, reuse=True, **options, **quiet
            )
            ours = sceneadapt.evaluate(model, data / name / labels, **options, **quiet)
            scenes = list_labelled(out / "split.gpkg", options)
            learned = ("train", "validation") if model.provenance["folds"] > 1 else ("train",)
            train = [scene for scene in scenes if scene.split in learned]
            trees = RandomForestClassifier(200, random_state=seed)
            trees.fit(list(map(statistics, train)), [scene.label for scene in train])
            said = trees.predict(list(map(statistics, ours.scenes)))
            truth = [scene.label for scene in ours.scenes]
            theirs = np.mean(said == truth), f1_score(truth, said, average="macro")
            scores.append((ours.accuracy, ours.macro_f1, *theirs))
        print(
            f"{name}: accuracy %.3f, macro F1 %.3f; forest %.3f, %.3f" % tuple(np.mean(scores, 0))
        )


def statistics(scene: object) -> np.ndarray:
    """Return each band's mean, deviation and 10th, 50th and 90th percentiles."""
    values = scene.window.read().values
    pixels = values.reshape(-1, values.shape[-1])
    return np.ravel([pixels.mean(0), pixels.std(0), *np.percentile(pixels, (10, 50, 90), axis=0)])


def write_mosaic(rows: list[dict[str, str]], across: int, tile: int, stem: Path) -> None:
    """Write scenes side by side as `stem.tif`, and their outlines in degrees as `stem.gpkg`."""
    down, boxes = len(rows) // across, []
    shape = across * tile, down * tile, 3
    with rasterio.open(f"{stem}.tif", "w", "GTiff", *shape, *PLACE, "uint8", tiled=True) as out:
        for row in range(down):
            images = [cv2.imread(one["path"])[..., ::-1] for one in rows[row * across :][:across]]
            strip = np.hstack([cv2.resize(image, (tile, tile)) for image in images])
            out.write(
                np.moveaxis(strip, -1, 0), window=((row * tile, (row + 1) * tile), (0, shape[0]))
            )
            corners = [PLACE[1] * (column * tile, row * tile) for column in range(across)]
            boxes += [shapely.box(x, y - 0.3 * tile, x + 0.3 * tile, y) for x, y in corners]
    way = pyproj.Transformer.from_crs(PLACE[0], 4326, always_xy=True).transform
    outlines = shapely.to_wkb(shapely.transform(boxes, way, interleaved=False))
    labels = [np.array([row["label"] for row in rows[: len(boxes)]], object)]
    pyogrio.raw.write(
        f"{stem}.gpkg", outlines, labels, ["label"], crs="EPSG:4326", geometry_type="Polygon"
    )


def mosaic(data: Path, work: Path) -> None:
    """The ready model on a mosaic of its test scenes, against the same scenes as files."""
    model = sceneadapt.load(Path(__file__).parents[1] / "saved_models/ucmerced", max_unknown=0)
    rows = list(np.random.default_rng(0).permutation(read_rows(data / "ucmerced.csv", "test")))
    write_mosaic(rows, 20, 256, work / "ucmerced")
    raster, truth = work / "ucmerced.tif", [row["label"] for row in rows]
    files = np.mean(np.equal(model.predict([row["path"] for row in rows]).labels, truth))
    shapes = sceneadapt.evaluate(model, work / "ucmerced.gpkg", imagery=raster, progress=False)
    print(f"mosaic: files {files:.2%}, by polygons {shapes.accuracy:.2%} of {shapes.images}")
    for stride in (256, None):
        made = sceneadapt.map_scene(
            model,
            raster,
            work / "map.tif",
            tile="77m" if stride is None else 256,
            stride=stride,
            overwrite=True,
            progress=False,
        )
        with rasterio.open(work / "map.tif") as cells:
            step = 256 // made.stride
            centres = np.take(model.classes, cells.read(1)[step // 2 :: step, step // 2 :: step])
        print(
            f"  map at stride {made.stride}: {np.mean(centres.ravel() == truth):.2%} at the centres"
        )


def memory(data: Path, work: Path) -> None:
    """Peak memory on synthetic mosaics of 1,024 and of 10,000 polygons."""
    rows = read_rows(data / "aid150.csv")
    for across in (32, 100):
        write_mosaic(
            list(np.random.default_rng(0).permutation(rows))[: across**2], across, 200, work / "big"
        )
        shapes = work / "big.gpkg", "--imagery", work / "big.tif"
        lines = {
            "data": ("data", *shapes),
            "train": (
                "train",
                *shapes,
                "--effort",
                "quick",
                "--size",
                96,
                "--out",
                work / "big",
                "--overwrite",
            ),
            "map": (
                "map",
                work / "big",
                shapes[2],
                "--stride",
                200,
                "--out",
                work / "m.tif",
                "--overwrite",
            ),
        }
        found = {
            verb: run(sys.executable, "-c", ALONE, *COMMAND, *line) for verb, line in lines.items()
        }
        figures = (
            f"{v} {one['seconds']:.0f} s, {one['megabytes']:.0f} MB" for v, one in found.items()
        )
        print(
            f"{200 * across:,} px: {'; '.join(figures)}; "
            f"page {(work / 'm.html').stat().st_size / 1e6:.1f} MB"
        )
    (work / "big.tif").unlink()


if __name__ == "__main__":
    main(__doc__, forest, mosaic, memory)
