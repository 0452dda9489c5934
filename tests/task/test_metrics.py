import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics

from sceneadapt import Evaluation, Predictions
from sceneadapt.task import OneLabel, SeveralLabels


def evaluation(probabilities, truth, exits=None, statuses=None):
    probabilities = np.array(probabilities, np.float32)
    exits = np.zeros(len(truth), int) if exits is None else np.array(exits)
    classes = tuple("abcde"[: probabilities.shape[1]])
    statuses = 0 * exits if statuses is None else np.array(statuses)
    paths = [""] * len(truth)
    found = Predictions(
        OneLabel(), classes, ("low", "high"), probabilities, exits, statuses, 0 * exits, paths
    )
    return Evaluation(found, np.array(truth))


def test_scores_match_scikit_learn_when_classes_are_absent_or_never_answered():
    random = np.random.default_rng(0)
    truth = random.choice([0, 1, 1, 2], 200)
    said = np.where((random.random(200) < 0.7) & (truth != 2), truth, random.choice([0, 1, 3], 200))
    found = evaluation(np.eye(5)[said], truth)
    macro = metrics.precision_recall_fscore_support(
        truth, said, labels=[0, 1, 2], average="macro", zero_division=0
    )
    assert (found.macro_precision, found.macro_recall, found.macro_f1) == pytest.approx(macro[:3])
    assert found.kappa == pytest.approx(metrics.cohen_kappa_score(truth, said))
    assert (found.confusion == metrics.confusion_matrix(truth, said, labels=range(5))).all()
    assert found.classes["b"]["f1"] == pytest.approx(metrics.f1_score(truth == 1, said == 1))
    wilson = binomtest(int((truth == said).sum()), 200).proportion_ci(method="wilson")
    assert found.accuracy_interval == pytest.approx(tuple(wilson))


def test_calibration_error_and_exits_match_values_worked_by_hand():
    found = evaluation(
        [[0.9, 0.1], [0.9, 0.1], [0.9, 0.1], [0.38, 0.62]], [0, 0, 1, 1], [0, 0, 0, 1]
    )
    assert found.calibration_error == pytest.approx(0.75 * (0.9 - 2 / 3) + 0.25 * 0.38)
    assert found.exits == {"low": 0.75, "high": 0.25}
    assert found.exit_accuracy == {"low": pytest.approx(2 / 3), "high": 1}
    assert "Accuracy 75.00%" in repr(found)


def test_accuracy_counts_an_unknown_image_by_its_nearest_class():
    found = evaluation(np.eye(2)[[0, 0, 1, 1]], [0, 1, 1, 1], statuses=[0, 0, 1, 1])
    assert (found.accuracy, found.unknown_share, found.answered_accuracy) == (0.75, 0.5, 0.5)


def test_one_class_has_no_kappa_and_classes_without_images_lower_no_mean():
    found = evaluation(np.eye(3)[[0] * 19 + [2]], [0] * 20)
    assert (found.kappa, found.macro_recall) == (None, 0.95)
    assert found.macro_f1 == pytest.approx(38 / 39)
    assert "appa" not in repr(found)
    assert list(found.intervals()) == ["macro_f1"]


def test_scores_of_several_labels_match_scikit_learn_with_ties_and_unlabelled_images():
    random = np.random.default_rng(0)
    truth = random.random((300, 4)) < (0.5, 0.2, 0.1, 0.03)
    probabilities = (0.3 * truth + 0.7 * random.random(truth.shape)).round(1).astype("float32")
    task, zeros = SeveralLabels((0.55, 0.45, 0.65, 0.75)), np.zeros(300, int)
    found = Predictions(
        task, tuple("abcd"), ("low",), probabilities, zeros, zeros, zeros, [""] * 300
    )
    scores, said = task.evaluation(found, truth).to_dict(), probabilities > task.thresholds
    expected = {
        "mean_average_precision": metrics.average_precision_score(truth, probabilities),
        "macro_f1": metrics.f1_score(truth, said, average="macro"),
        "micro_f1": metrics.f1_score(truth, said, average="micro"),
        "image_f1": metrics.f1_score(truth, said, average="samples", zero_division=1),
        "macro_precision": metrics.precision_score(truth, said, average="macro"),
        "macro_recall": metrics.recall_score(truth, said, average="macro"),
        "accuracy": metrics.accuracy_score(truth, said),
        "kappa": metrics.cohen_kappa_score(truth.ravel(), said.ravel()),
    }
    assert {name: scores[name] for name in expected} == pytest.approx(expected)
    assert (
        scores["confusion"]["counts"] == metrics.multilabel_confusion_matrix(truth, said).tolist()
    )
    assert [one["average_precision"] for one in scores["classes"].values()] == pytest.approx(
        metrics.average_precision_score(truth, probabilities, average=None)
    )
