import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from sceneadapt.task import OneLabel, SeveralLabels
from sceneadapt.training.discriminant import Discriminant

RANDOM = np.random.default_rng(0)
LABELS = np.arange(3000) % 3
MEANS = RANDOM.normal(0, 2, (3, 6))
FEATURES = MEANS[LABELS] + RANDOM.normal(size=(3000, 6)) @ (np.eye(6) + 0.3) + 50


def test_the_distance_is_mahalanobis_s_to_the_nearest_class():
    discriminant = Discriminant(OneLabel(), 6, 3)
    discriminant.add(FEATURES, LABELS)
    means = np.stack([FEATURES[one == LABELS].mean(axis=0) for one in range(3)])
    precision = np.linalg.inv(np.cov((FEATURES - means[LABELS]).T))
    offsets = (new := RANDOM.normal(50, 4, (20, 6)))[:, None] - means
    expected = np.einsum("ncd,de,nce->nc", offsets, precision, offsets).min(axis=1)
    found, _ = discriminant.distance().scores(new)
    np.testing.assert_allclose(np.exp(found[:, 0]), expected, rtol=0.05)


def test_a_fold_that_is_left_out_teaches_nothing():
    folds = np.arange(3000) % 4 - 1
    whole, rest = Discriminant(OneLabel(), 6, 3, folds=3), Discriminant(OneLabel(), 6, 3)
    whole.add(FEATURES, LABELS, folds)
    rest.add(FEATURES[folds != 1], LABELS[folds != 1])
    np.testing.assert_allclose(whole.solve(without=1)[0], rest.solve()[0], atol=1e-8)


def test_each_of_several_labels_gets_its_own_two_class_discriminant():
    random = np.random.default_rng(0)
    truth = random.random((4000, 3)) < (0.5, 0.2, 0.05)
    features = truth @ random.normal(size=(3, 6)) * 0.6 + random.normal(size=(4000, 6))
    discriminant = Discriminant(SeveralLabels(), 6, 3)
    discriminant.add(features, truth)
    kernel, bias = discriminant.solve()
    for label, ours in zip(truth.T, (features @ kernel + bias).T, strict=True):
        theirs = LinearDiscriminantAnalysis().fit(features, label).decision_function(features)
        np.testing.assert_allclose(ours, theirs, atol=0.15, rtol=0.03)
