import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

from benchmarks.statistics_runs import predict
from farm.analysis.bootstrap import resample
from farm.analysis.metrics import REPORTED, measure, score
from farm.analysis.truth import Truth
from farm.spec.metrics import METRICS

OF_IMAGES = [name for name in REPORTED if not name.startswith("patient_")]


def by_scikit_learn(labels, probabilities, positive):
    classes = list(range(probabilities.shape[1]))
    answers, judged = probabilities.argmax(1), classes if positive is None else [positive]

    def macro(metric):
        return np.mean([metric(labels == each, answers == each, probabilities[:, each]) for each in judged])

    def at_specificity(truth, _, scores):
        false_alarms, found, _ = sk.roc_curve(truth, scores, drop_intermediate=False)
        return found[false_alarms <= 0.1 + 1e-12].max()

    confidence = probabilities.max(1).astype(float)
    right, confident = calibration_curve(
        answers == labels, confidence - 1e-7, n_bins=10, strategy="uniform", pos_label=True
    )
    sizes = np.histogram(confidence - 1e-7, np.linspace(0, 1, 11))[0]
    return {
        "accuracy": sk.accuracy_score(labels, answers),
        "balanced_accuracy": sk.balanced_accuracy_score(labels, answers),
        "sensitivity": macro(lambda truth, said, _: sk.recall_score(truth, said)),
        "specificity": macro(lambda truth, said, _: sk.recall_score(~truth, ~said)),
        "precision": macro(lambda truth, said, _: sk.precision_score(truth, said, zero_division=0)),
        "f1": macro(lambda truth, said, _: sk.f1_score(truth, said)),
        "auc": macro(lambda truth, _, scores: sk.roc_auc_score(truth, scores)),
        "auc_pr": macro(lambda truth, _, scores: sk.average_precision_score(truth, scores)),
        "mcc": sk.matthews_corrcoef(labels, answers),
        "one_vs_rest_accuracy": macro(lambda truth, said, _: sk.accuracy_score(truth, said)),
        "sensitivity_at_specificity": macro(at_specificity),
        "loss": sk.log_loss(labels, probabilities, labels=classes),
        "brier": sk.brier_score_loss(labels, probabilities, labels=classes),
        "calibration_error": np.average(np.abs(right - confident), weights=sizes[sizes > 0]),
    }


def example(kind, classes, count=150):
    random = np.random.default_rng(classes)
    labels = random.choice(classes, count, p=np.arange(1, classes + 1) / sum(range(classes + 1)))
    probabilities = predict(random, labels, classes, {"perfect": 30, "backwards": -1}.get(kind, 1))
    if kind == "votes":  # as five neighbours give: many ties, and zeros
        shares = probabilities.astype(float)
        probabilities = random.multinomial(5, shares / shares.sum(1, keepdims=True)) / 5
    if kind == "constant":
        probabilities[:] = probabilities[0]
    return labels, probabilities.astype(np.float32)


@pytest.mark.parametrize("kind", ["smooth", "votes", "constant", "perfect", "backwards"])
@pytest.mark.parametrize(("classes", "positive"), [(2, 1), (2, 0), (4, None)])
def test_every_metric_matches_scikit_learn(kind, classes, positive):
    labels, probabilities = example(kind, classes)
    truth = Truth(labels, classes, positive, np.arange(len(labels)))
    found = measure(OF_IMAGES, truth, probabilities[None], truth.whole)
    expected = by_scikit_learn(labels, probabilities, positive)
    assert {name: value.item() for name, value in found.items()} == pytest.approx(expected, abs=1e-6)
    quick = score(labels, probabilities, positive)
    assert set(quick) == {"loss", *METRICS}
    assert all(quick[name] == pytest.approx(expected[name], abs=1e-6) for name in quick if name in expected)
    assert all(np.isnan(quick[name]) for name in quick if name not in expected)


@pytest.mark.parametrize(("kind", "count"), [("smooth", 100), ("votes", 400), ("votes", 40_000)])
def test_a_resample_scores_as_its_groups_written_out_would(kind, count):
    labels, probabilities = example(kind, 3, count)
    groups = np.random.default_rng(0).permutation(count) // 4
    weights = resample(count // 4, 40, seed=1)
    found = measure(OF_IMAGES, Truth(labels, 3, None, groups), probabilities[None], weights)
    rows = np.repeat(np.arange(count), weights[groups, -1])
    expected = by_scikit_learn(labels[rows], probabilities[rows], None)
    assert {name: value[0, -1] for name, value in found.items()} == pytest.approx(expected, abs=2e-5)


def test_many_models_at_once_score_as_each_does_alone():
    random = np.random.default_rng(0)
    labels = random.integers(2, size=3000)
    probabilities = np.stack([predict(random, labels, 2, 1) for _ in range(400)])
    weights = resample(3000, 32, seed=0)
    found = measure(["auc"], Truth(labels, 2, 1, np.arange(3000)), probabilities, weights)["auc"]
    for model in (0, 399):
        expected = sk.roc_auc_score(labels, probabilities[model, :, 1], sample_weight=weights[:, 5])
        assert found[model, 5] == pytest.approx(expected, abs=1e-5)


def test_a_missing_class_leaves_the_auc_undefined():
    labels, probabilities = example("smooth", 3)
    scores = score(labels[labels > 0], probabilities[labels > 0], None)
    assert np.isnan(scores["auc"])
    assert np.isfinite(scores["accuracy"])


def test_patients_are_judged_by_their_mean_probability_and_any_positive_image():
    random = np.random.default_rng(0)
    patients = random.integers(60, size=300) * 7
    labels = ((patients % 2 == 0) & (random.random(300) < 0.6)).astype(int)
    probabilities = predict(random, labels, 2, 1)
    images = pd.DataFrame(
        {"label": labels, "p": probabilities[:, 1], "right": probabilities.argmax(1) == labels}
    )
    each = images.groupby(patients).agg({"label": "max", "p": "mean", "right": "mean"})
    scores = score(labels, probabilities, 1, patients)
    assert scores["patient_auc"] == pytest.approx(sk.roc_auc_score(each.label, each.p))
    assert scores["patient_accuracy"] == pytest.approx(sk.accuracy_score(each.label, each.p > 0.5))
    assert scores["patient_f1"] == pytest.approx(sk.f1_score(each.label, each.p > 0.5))
    assert scores["patient_recognition_rate"] == pytest.approx(each.right.mean())


def test_where_every_patient_is_positive_only_the_recognition_rate_is_defined():
    labels, patients = np.tile([0, 1], 20), np.arange(40) // 4
    scores = score(labels, np.tile(np.float32([0.1, 0.9]), (40, 1)), 1, patients)
    assert np.isnan(scores["patient_accuracy"])
    assert scores["patient_recognition_rate"] == 0.5
