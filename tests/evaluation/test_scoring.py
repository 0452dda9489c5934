import shutil

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import sceneadapt
from sceneadapt.data.manifests import read_manifest
from sceneadapt.errors import DataError


def evaluate(*arguments, **options):
    return sceneadapt.evaluate(*arguments, progress=False, **options)


def test_moved_and_renamed_training_images_are_still_left_out(trained, scenes, tmp_path):
    for number, path in enumerate(sorted(scenes.glob("*/*"), reverse=True)):
        folder = tmp_path / "moved" / path.parent.name.upper()
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder / f"{number}.png")
    alone = shutil.copytree(trained().path, tmp_path / "model")
    moved = evaluate(alone, tmp_path / "moved")
    assert (moved.images, moved.left_out) == (72, 288)
    assert (moved.confusion == evaluate(trained(), scenes).confusion).all()


@pytest.mark.parametrize(("split", "images"), [("train", 216), ("VAL", 72), ("all", 360)])
def test_other_splits_are_the_run_s_own(run, scenes, split, images):
    assert evaluate(run, scenes, split=split).images == images


def test_a_manifest_that_calls_training_images_test_is_refused(run, tmp_path):
    rows = [
        f"{s.path},{s.label},test" for s in read_manifest(run / "split.csv") if s.split == "train"
    ]
    (tmp_path / "m.csv").write_text("\n".join(["path,label,split", *rows]))
    with pytest.raises(DataError, match="has not learned from"):
        evaluate(run, tmp_path / "m.csv")


def test_a_subset_of_the_classes_is_matched_by_name(run, scenes, tmp_path):
    for name in ("town", "water"):
        shutil.copytree(scenes / name, tmp_path / name)
    assert evaluate(run, tmp_path).accuracy > 0.75


def test_images_of_other_classes_are_scored_on_being_called_unknown(run, scenes, picture, tmp_path):
    for number in range(12):
        picture(tmp_path / "paint" / f"{number}.png", 32, 32)
    shutil.copytree(scenes / "town", tmp_path / "town")
    with pytest.warns(sceneadapt.SceneAdaptWarning, match="lacks the classes paint"):
        found = evaluate(run, tmp_path, max_unknown=10, report=tmp_path / "report.html")
    novelties = np.r_[found.predictions.novelties, found.others.novelties]
    auroc = roc_auc_score([0] * found.images + [1] * 12, novelties)
    share = found.others.statuses.count("unknown") / 12
    assert share > 0.6
    assert found.to_dict()["other_classes"] == {
        "images": 12,
        "unknown_share": share,
        "auroc": auroc,
    }
    assert (found.images, set(found.truth)) == (12, {3})
    assert f"it calls {share:.1%} unknown" in (tmp_path / "report.html").read_text()
