import shutil

import pytest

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
    shutil.copytree(scenes / "forest", tmp_path / "glacier")
    with pytest.raises(DataError, match="does not know the classes glacier"):
        evaluate(run, tmp_path)
