import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import recall_score, roc_auc_score

from farm.errors import FarmError
from farm.models.classifiers import _inner_folds, fit_classifier
from farm.models.storage import dump_classifier, load_classifier
from farm.spec.classifiers import CLASSIFIERS


def fit(name, features, labels, balance="none", **changes):
    defaults = {key: parameter.default for key, parameter in CLASSIFIERS[name].parameters.items()}
    if "n_estimators" in defaults:
        defaults["n_estimators"] = 30
    return fit_classifier(name, defaults | changes, features, labels, np.arange(len(labels)), balance=balance)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_classifier_learns_from_more_features_than_images_and_survives_saving(name, classes):
    features, labels = make_blobs(120, 200, centers=classes, cluster_std=6, random_state=0)
    features = features.astype(np.float32)
    classifier = fit(name, features[:60], labels[:60])
    probabilities = classifier.predict(features[60:])
    np.testing.assert_allclose(probabilities.sum(1), 1)
    assert roc_auc_score(np.eye(classes)[labels[60:]], probabilities) > 0.8
    np.testing.assert_array_equal(fit(name, features[:60], labels[:60]).predict(features[60:]), probabilities)
    loaded = load_classifier(dump_classifier(name, classifier))
    np.testing.assert_allclose(loaded.predict(features[60:]), probabilities, atol=1e-6)


@pytest.mark.parametrize("balance", ["weights", "sampling"])
@pytest.mark.parametrize("name", ["logistic", "svm", "ridge", "knn", "lda", "qda", "lightgbm", "xgboost"])
def test_balancing_finds_more_of_a_rare_class(name, balance):
    random = np.random.default_rng(0)
    labels = (np.arange(1200) % 10 == 0).astype(int)
    features = random.normal(size=(1200, 4)) + 0.5 * labels[:, None]
    plain, balanced = (
        recall_score(
            labels[400:], fit(name, features[:400], labels[:400], kind).predict(features[400:]).argmax(1)
        )
        for kind in ("none", balance)
    )
    assert balanced > plain + 0.15


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_every_listed_parameter_reaches_the_estimator(name):
    row = CLASSIFIERS[name]
    defaults = {
        key: parameter.default for key, parameter in row.parameters.items() if key not in ("pca", "scale")
    }
    taken = {key.split("__")[-1]: value for key, value in row.load()(**defaults).get_params().items()}
    if name == "logistic":
        taken["C"] = 1 / taken["alpha"]
    assert {key: taken[key] for key in defaults} == defaults


def test_calibration_keeps_the_views_of_an_image_together():
    groups = np.tile(np.arange(30), 3)
    for train, held in _inner_folds(groups % 2, groups):
        assert not set(groups[train]) & set(groups[held])


def test_a_saved_classifier_of_a_foreign_type_needs_trust():
    features, labels = make_blobs(40, 3, centers=2, random_state=0)
    own = fit_classifier("tests.own_parts:Constant", {}, features, labels, np.arange(40))
    files = dump_classifier("own", own)
    with pytest.raises(FarmError, match=r"own_parts\.Constant"):
        load_classifier(files)
    np.testing.assert_array_equal(
        load_classifier(files, trust_own_parts=True).predict(features), own.predict(features)
    )
