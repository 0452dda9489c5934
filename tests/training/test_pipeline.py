import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from sceneadapt.task import OneLabel
from sceneadapt.training import cache
from sceneadapt.training.discriminant import Discriminant
from sceneadapt.training.pipeline import Source, batches, finished


def test_each_image_keeps_its_label_through_shuffling_and_all_eight_views():
    tile = np.arange(4).reshape(2, 2, 1)
    source = Source(
        {"x": ((2, 2, 1), "int64")},
        lambda rows, _: {"x": tile + 10 * rows[:, None, None, None]},
        ["x"],
    )
    found = batches(
        source,
        OneLabel().targets({"y": range(200)}, np.arange(200), False),
        200,
        seed=1,
        augment=True,
    )
    (first,), (second,) = list(found), list(found)
    assert first[0]["x"].dtype == "int64"
    images, labels = finished(first[0])["x"].numpy(), first[1]["y"].numpy()
    assert (images[:, 0, 0, 0] // 10 == labels).all()
    assert sorted(labels) == list(range(200)) != labels.tolist() != second[1]["y"].numpy().tolist()
    views = {np.rot90(one, turns).tobytes() for one in (tile, tile[::-1]) for turns in range(4)}
    assert {(image % 10).astype(int).tobytes() for image in images} == views


def test_an_exit_gives_no_weight_to_other_classes_and_more_to_rare_ones():
    targets = OneLabel().targets({"low": [-1, 1, 0]}, np.array([0, 1, 2, 2, 2, 2]), balance=True)
    assert targets["low"][0].tolist() == [0, 1, 0, 0, 0, 0]
    assert targets["low"][1].tolist() == [0, 2, 1, 1, 1, 1]


def test_the_discriminant_agrees_with_scikit_learn_when_data_is_plentiful():
    random = np.random.default_rng(0)
    labels = np.arange(6000) % 3
    features = (random.normal(size=(6000, 4)) + np.eye(4)[labels]) * [1, 3, 5, 2] + 100
    ours = Discriminant(OneLabel(), 4, 3)
    for rows in np.array_split(np.arange(6000), 7):
        ours.add(features[rows], labels[rows])
    kernel, bias = ours.solve()
    theirs = LinearDiscriminantAnalysis().fit(features, labels).predict(features)
    assert np.mean((features @ kernel + bias).argmax(axis=1) == theirs) > 0.995


@pytest.mark.parametrize(("budget", "on_disk"), [(1e-3, False), (1e-8, True)])
def test_a_cache_past_its_budget_spills_to_disk_and_leaves_no_file(tmp_path, budget, on_disk):
    kept = cache.Cache({"x": cache.CachedTensor((2,), "float16")}, 5, budget, tmp_path)
    kept.store(0, [3], {"x": np.array([[1.5, 1e9]])})
    assert kept.source(["x"], np.arange(4)).read(np.array([3]), np.array([7]))["x"].tolist() == [
        [1.5, 65504]
    ]
    assert kept.arrays["x"].flags.owndata != on_disk
    assert not list(tmp_path.iterdir())
