import shutil
from pathlib import Path

import numpy as np
import pytest

import sceneadapt
from sceneadapt.errors import OutputError, SettingError, TrainingError
from sceneadapt.storage.run_folder import read_history


def train(*arguments, **settings):
    return sceneadapt.train(*arguments, **{"model": "single-tiny", "progress": False} | settings)


def test_the_saved_recipe_gives_the_same_model_again(scenes, tmp_path):
    first = train(scenes, tmp_path / "a", epochs=8, seed=5)
    again = sceneadapt.train(
        tmp_path / "a/split.csv", tmp_path / "b", recipe=tmp_path / "a/recipe.yaml", progress=False
    )
    assert (tmp_path / "a/history.csv").read_text().count("\n") == 9
    assert (tmp_path / "a/history.csv").read_text() == (tmp_path / "b/history.csv").read_text()
    assert (first.predict(scenes).probabilities == again.predict(scenes).probabilities).all()


def test_fine_tuning_that_validates_worse_gives_way_to_quick_s_model(scenes, tmp_path):
    quick = train(scenes, tmp_path / "quick", effort="quick")
    spoiled = train(scenes, tmp_path / "standard", steps=1, learning_rate=1e-6)
    assert (spoiled.predict(scenes).probabilities == quick.predict(scenes).probabilities).all()


def test_init_keeps_the_features_and_learns_new_classes(trained, scenes, tmp_path):
    for old, new in (("town", "dense"), ("village", "sparse"), ("water", "sea")):
        shutil.copytree(scenes / old, tmp_path / "new" / new)
    found = sceneadapt.train(
        tmp_path / "new", tmp_path / "run", init=trained(), effort="quick", progress=False
    )
    assert found.classes == ("dense", "sea", "sparse")
    before, after = trained().folder.weights(), found.folder.weights()
    filters = [name for name in before if "features." in name]
    assert len(filters) > 20
    assert all((before[name] == after[name]).all() for name in filters)
    assert sceneadapt.evaluate(found, tmp_path / "new", progress=False).accuracy > 0.85
    with pytest.raises(SettingError, match="--init model has adaptive-tiny"):
        train(scenes, tmp_path / "other", init=trained())


def test_a_run_is_replaced_only_when_asked_and_only_by_a_finished_one(run, scenes, tmp_path):
    out = shutil.copytree(run, tmp_path / "run")
    (out / "notes.txt").write_text("mine")
    before = {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}
    with pytest.raises(OutputError, match="--overwrite"):
        train(scenes, out)
    with pytest.raises(TrainingError, match="stopped being finite"):
        train(scenes, out, overwrite=True, optimizer="sgd", learning_rate=1e30, epochs=2)
    assert {path: path.read_bytes() for path in before} == before
    assert sceneadapt.load(out).spec.name == "adaptive-tiny"
    assert train(scenes, out, overwrite=True, effort="quick").spec.name == "single-tiny"
    assert (out / "notes.txt").read_text() == "mine"


def test_overwrite_never_touches_a_folder_that_is_no_run(scenes):
    with pytest.raises(OutputError, match="is not a run"):
        train(scenes, scenes, overwrite=True)


def test_a_built_model_learns_from_the_dataset_in_the_user_s_own_loop(scenes):
    import keras

    keras.utils.set_random_seed(0)
    model = sceneadapt.build_model("single-tiny", classes=6, size=32)
    model.compile(
        keras.optimizers.Adam(3e-3),
        "sparse_categorical_crossentropy",
        weighted_metrics=["accuracy"],
    )
    model.fit(sceneadapt.dataset(scenes, model), epochs=12, shuffle=False, verbose=0)
    assert model.evaluate(sceneadapt.dataset(scenes, model, split="test"), verbose=0)[1] > 0.6


def test_the_default_model_learns_real_scenes(real_data, fetch, tmp_path):
    fetch("adaptive")
    data = real_data / "ucmerced.csv"
    classifier = sceneadapt.train(data, tmp_path, size=128, epochs=3, views=2, progress=False)
    evaluation = sceneadapt.evaluate(classifier, data, progress=False)
    assert evaluation.images == 420
    assert evaluation.accuracy > 0.94
    assert evaluation.exits["high"] < 0.6
    assert np.isclose(evaluation.predictions.confidences.mean(), evaluation.accuracy, atol=0.04)


def test_init_never_tests_on_what_the_earlier_model_learned(trained, scenes, tmp_path):
    found = train(scenes, tmp_path / "run", model=None, init=trained(), effort="quick", seed=7)
    assert all(
        (found.folder.split_record()[key] == one).all()
        for key, one in trained().folder.split_record().items()
    )


def test_a_grouping_kept_in_the_run_survives_overwriting_it(trained, scenes, tmp_path):
    out = shutil.copytree(trained("routed-tiny").path.parent, tmp_path / "run")
    groups = out / "complexity/groups.csv"
    groups.write_text(edited := groups.read_text().replace("river,middle", "river,high"))
    found = train(scenes, out, model="routed-tiny", effort="quick", groups=groups, overwrite=True)
    assert "river" in found.spec.exits[2].classes
    assert groups.read_text() == edited


def test_the_dataset_refuses_16_bit_images_for_a_model_of_pictures(geotiff, tmp_path):
    for number in range(10):
        geotiff(
            tmp_path / "ab"[number % 2] / f"{number}.tif",
            np.full((8, 8, 3), 3000 + number, "uint16"),
        )
    model = sceneadapt.build_model("single-tiny", classes=2, size=8)
    with pytest.raises(sceneadapt.SceneAdaptError, match="--value-range"):
        sceneadapt.dataset(tmp_path, model)
    pixels, _, _ = next(iter(sceneadapt.dataset(tmp_path, model, value_range=(0, 6000))))
    assert (pixels.numpy() == 128).all()


def test_the_paper_s_protocol_tries_each_rate_and_keeps_the_best_round(scenes, tmp_path):
    recipe = Path(__file__).parents[2] / "pipelines/scene_complexity.yaml"
    shorter = {"size": 32, "steps": 60, "validate_every": 10, "decay_every": 40}
    found = train(scenes, tmp_path, recipe=recipe, learning_rate=[1e30, 0.05, 1e-5], **shorter)
    history = read_history(found.path)
    assert [row["learning_rate"] for row in history] == [0.05] * 6 + [1e-5] * 6
    accuracies = found.folder.card.provenance["validation_accuracy"]
    best_round = max(row["validation_accuracy"] for row in history[:6])
    assert accuracies["fine-tuned at 0.05"] == pytest.approx(best_round)
    kept = sceneadapt.evaluate(found, scenes, split="validation", progress=False)
    assert kept.accuracy == max(accuracies.values())


@pytest.mark.parametrize(("budget", "told"), [(0.5, True), (2, False), (0, False)])
def test_train_says_when_too_few_images_keep_early_exit_off(
    budget, told, scenes, tmp_path, recwarn
):
    settings = {"model": "adaptive-tiny", "effort": "quick", "max_accuracy_drop": budget}
    sceneadapt.train(scenes, tmp_path, **settings)
    assert any("needs 199 images" in str(one.message) for one in recwarn) == told


def test_init_keeps_the_old_class_numbers_and_names_a_dropped_class(trained, scenes, tmp_path):
    data = shutil.copytree(scenes, tmp_path / "data")
    (data / "water").rename(data / "bay")
    with pytest.warns(sceneadapt.SceneAdaptWarning, match="no images of water"):
        found = train(data, tmp_path / "run", model=None, init=trained(), effort="quick")
    assert found.classes == (*trained().classes[:5], "bay")
    assert sceneadapt.evaluate(found, data, progress=False).accuracy > 0.8


def test_cross_validation_learns_from_every_label_and_calibrates_on_each(scenes, tmp_path):
    data = shutil.copytree(scenes, tmp_path / "data")
    for number, path in enumerate(sorted(data.glob("water/*"))[:30]):  # Nothing tells these apart.
        path.rename(data / "forest" / f"{number}.png")
    found = train(data, tmp_path / "run", model="adaptive-tiny", folds=3, epochs=3)
    record = found.folder.split_record()
    assert (len(record["train"]), found.policy.calibration.images) == (288, 288)
    assert min(found.policy.thresholds[:-1]) < 1  # 72 images could not vouch for half a point.
    assert max(found.provenance["validation_accuracy"].values()) < 0.95
    assert "288 images (cross-validation" in (tmp_path / "run/report.html").read_text()
    assert sceneadapt.evaluate(found, data, progress=False).images == 72
    with pytest.raises(sceneadapt.SceneAdaptError, match="learned from its validation split"):
        sceneadapt.evaluate(found, data, split="validation")


def test_best_gives_a_few_labels_the_backbone_that_validates_better(real_data, fetch, tmp_path):
    fetch("adaptive-large")
    classes = ["airplane", "church", "palace", "ship"]
    data = tmp_path / "few.csv"
    sceneadapt.make_manifest(real_data / "resisc45_sample.csv", data, classes=classes, per_class=8)
    found = sceneadapt.train(
        data, tmp_path / "run", effort="best", size=96, steps=2, views=1, folds=2
    )
    assert {"frozen", "adaptive-large"} <= found.provenance["validation_accuracy"].keys()
    assert (
        found.provenance["pretrained"]["repository"]
        == sceneadapt.list_models()[found.spec.name]["pretrained"]
    )
    assert sceneadapt.evaluate(found, data, progress=False).accuracy > 0.6
