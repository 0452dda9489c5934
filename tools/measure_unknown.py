"""Measure what `standard` models call unknown. Work in the benchmark's folder to use its models."""

import statistics
from pathlib import Path

import numpy as np
from measuring import main, read_rows, write_rows

import sceneadapt

SETS = ("aid150", "ucmerced", "rsscn7", "eurosat4k", "resisc45_sample")
READY = Path(__file__).parents[1] / "saved_models/ucmerced"


def unknown(model: object, images: object) -> str:
    """Return the share of some images that get no label."""
    return f"{np.mean(np.equal(sceneadapt.predict(model, images).labels, '')):.1%}"


def strangers(data: Path, work: Path) -> None:
    """Familiar test images, synthetic flat colours and noise, clouds, and another sensor."""
    random = np.random.default_rng(1)
    flat = [np.full((128, 128, 3), random.integers(0, 256, n), np.uint8) for n in (1, 3) * 20]
    noise = [
        draw((side, side, bands)).clip(0, 255).astype(np.uint8).repeat(3 // bands, -1)
        for draw in (lambda s: random.integers(0, 256, s), lambda s: random.normal(128, 40, s))
        for side in (64, 128, 256, 512)
        for bands in (1, 3) * 3
    ]
    white = [data / "resisc45_sample" / name for name in ("cloud", "sea_ice", "snowberg")]
    for name in SETS:
        manifest = data / f"{name}.csv"
        if not (model := work / f"{name}-standard-0").exists():
            sceneadapt.train(manifest, model, progress=False)
        groups = {"familiar": [row["path"] for row in read_rows(manifest, "test")]}
        groups |= {"flat": flat, "noise": noise}
        groups |= {"clouds, ice and snow": white} if name in ("ucmerced", "rsscn7") else {}
        print(f"{name}:", ", ".join(f"{key} {unknown(model, one)}" for key, one in groups.items()))
    groups = {"eurosat4k": data / "eurosat4k", "flat": flat, "noise": noise, "clouds": white}
    print("ready:", ", ".join(f"{key} {unknown(READY, one)}" for key, one in groups.items()))


def held_out(data: Path, work: Path) -> None:
    """A third of the classes left out of training, in three draws."""
    for name in ("ucmerced", "aid150"):
        rows, found = read_rows(data / f"{name}.csv"), []
        for draw in range(3):
            classes = np.random.default_rng(draw).permutation(sorted({r["label"] for r in rows}))
            kept = (row for row in rows if row["label"] in classes[len(classes) // 3 :])
            run = work / f"{name}-held-out-{draw}"
            sceneadapt.train(write_rows(work / "kept.csv", kept), run, reuse=True, progress=False)
            scores = sceneadapt.evaluate(run, data / f"{name}.csv", progress=False)
            other = scores.other_classes
            found.append((other["auroc"], other["unknown_share"], scores.unknown_share))
            print(
                f"{name}, draw {draw}: AUROC %.3f, unknown %.3f, familiar unknown %.3f" % found[-1]
            )
        means = tuple(map(statistics.mean, zip(*found, strict=True)))
        print(f"{name}, mean: AUROC %.3f, unknown %.3f, familiar unknown %.3f" % means)


if __name__ == "__main__":
    main(__doc__, strangers, held_out)
