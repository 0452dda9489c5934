"""Measure the labelling loop in three draws. The sets' own labels stand in for a person."""

import shutil
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from measuring import Row, main, read_rows, write_rows

import sceneadapt

SETS, DRAWS = ("ucmerced", "rsscn7", "aid150"), range(3)
MOST = 2000  # Images of a pool to suggest from.
QUIET = {"progress": False}


def fresh(path: Path) -> Path:
    """Return a path at which there is nothing."""
    shutil.rmtree(path, ignore_errors=True)
    return path


def draws(data: Path, name: str) -> Iterator[tuple[list[Row], list[Row]]]:
    """Yield five training images of each class, and a pool of the others in random order."""
    for draw in DRAWS:
        by_class, pool = defaultdict(list), []
        for row in np.random.default_rng(draw).permutation(
            read_rows(data / f"{name}.csv", "train")
        ):
            (own if len(own := by_class[row["label"]]) < 5 else pool).append(row)
        yield [row for own in by_class.values() for row in own], pool[:MOST]


def accuracy(model: sceneadapt.Classifier, data: Path, name: str) -> float:
    """Return the test accuracy in points."""
    return 100 * sceneadapt.evaluate(model, data / f"{name}.csv", **QUIET).accuracy


def audit(data: Path, work: Path) -> None:
    """The share of planted wrong labels in the first tenth of the list, beside cleanlab's.

    cleanlab gets the same features through a cross-validated logistic regression, as it advises.
    """
    from cleanlab.rank import get_label_quality_scores
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict
    from sklearn.preprocessing import scale

    from sceneadapt.training import audit as auditing

    judge, given = auditing.judge_labels, []
    auditing.judge_labels = lambda *arguments: given.append(arguments) or judge(*arguments)
    for name in SETS:
        rows, found = sorted(read_rows(data / f"{name}.csv"), key=lambda row: row["path"]), []
        classes = sorted({row["label"] for row in rows})
        for draw in DRAWS:
            random, changed = np.random.default_rng(draw), [dict(row) for row in rows]
            for i in (planted := random.permutation(len(rows))[: len(rows) // 10]):
                changed[i]["label"] = random.choice([c for c in classes if c != rows[i]["label"]])
            started = time.perf_counter()
            result = sceneadapt.audit(
                write_rows(work / "noisy.csv", changed), fresh(work / "audit"), **QUIET
            )
            seconds, first = time.perf_counter() - started, result.suspects[: len(planted)]
            _, features, truth, *_ = given.pop()
            linear = LogisticRegression(C=0.01)
            guesses = cross_val_predict(linear, scale(features), truth, method="predict_proba")
            theirs = np.argsort(
                get_label_quality_scores(truth, guesses, method="normalized_margin")
            )
            ours = np.isin([one.path for one in first], [rows[i]["path"] for i in planted])
            found.append(
                (100 * ours.mean(), 100 * np.isin(theirs[: len(planted)], planted).mean(), seconds)
            )
        print(f"audit {name}: %.1f%%; cleanlab %.1f%%; %.0f s" % tuple(np.mean(found, axis=0)))


def suggest(data: Path, work: Path) -> None:
    """Five rounds of `suggest` up to ten labels a class, against random ones, at `quick`."""

    def train(rows: list[Row]) -> sceneadapt.Classifier:
        manifest = write_rows(work / "labelled.csv", rows)
        return sceneadapt.train(manifest, work / "loop", effort="quick", overwrite=True, **QUIET)

    for name in SETS:
        found = []
        for start, pool in draws(data, name):
            by_path, rows = {row["path"]: row for row in pool}, list(start)
            for _ in range(5):
                chosen = sceneadapt.suggest(
                    train(rows), list(by_path), fresh(work / "next"), count=len(start) // 5, **QUIET
                )
                rows += [by_path.pop(path) for path in chosen.paths]
            found.append(
                [accuracy(train(one), data, name) for one in (rows, start + pool[: len(start)])]
            )
        print(f"suggest {name}: %.1f%%; random %.1f%%" % tuple(np.mean(found, axis=0)))


def few(data: Path, work: Path) -> None:
    """`best` at five labels a class. Each draw's manifest is kept, for other releases to try."""
    for name in SETS:
        for draw, (start, _) in enumerate(draws(data, name)):
            manifest, started = (
                write_rows(work / f"five-{name}-{draw}.csv", start),
                time.perf_counter(),
            )
            model = sceneadapt.train(manifest, work / "few", effort="best", overwrite=True, **QUIET)
            seconds = time.perf_counter() - started
            print(
                f"few {name} {draw}: {accuracy(model, data, name):.1f}% "
                f"by {model.spec.name} in {seconds:.0f} s"
            )


def budget(data: Path, work: Path) -> None:
    """What early exit costs on test images at the default budget, from 400 labels at `quick`."""
    for name in ("ucmerced", "rsscn7", "eurosat4k"):
        rows, found = read_rows(data / f"{name}.csv", "train"), []
        for draw in range(6):
            some = write_rows(work / "400.csv", np.random.default_rng(draw).permutation(rows)[:400])
            model = sceneadapt.train(some, work / "400", effort="quick", overwrite=True, **QUIET)
            on, off = (
                sceneadapt.evaluate(model, data / f"{name}.csv", early_exit=early, **QUIET)
                for early in (True, False)
            )
            found.append((np.mean(off.right & ~on.right), off.score - on.score, on.exits["low"]))
        means = tuple(100 * np.mean(found, axis=0))
        print(f"budget {name}: %.2f points harmed, %.2f net; %.0f%% leave early" % means)


if __name__ == "__main__":
    main(__doc__, audit, suggest, few, budget)
