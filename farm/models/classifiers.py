"""Fitting a row of the classifier table to features."""

import timeit
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import has_fit_parameter

from farm.errors import FarmError
from farm.models.balancing import even_out
from farm.spec.classifiers import CLASSIFIERS, Classifier
from farm.spec.parts import Value

CALIBRATION_FOLDS = 3


@dataclass(frozen=True)
class FittedClassifier:
    front: Pipeline  # scaling and PCA
    estimator: Any
    # Stands in for class weights where the estimator takes none: it makes the priors equal.
    prior_correction: np.ndarray | None

    def predict(self, features: np.ndarray) -> np.ndarray:
        """(images, features) to probabilities of shape (images, classes)."""
        probabilities = self.estimator.predict_proba(self.front.transform(features)).astype(np.float64)
        if self.prior_correction is not None:
            probabilities *= self.prior_correction
        return probabilities / probabilities.sum(1, keepdims=True)

    def latency_ms(self, features: np.ndarray) -> float:
        return 1000 * min(timeit.repeat(lambda: self.predict(features[:1]), number=1, repeat=2))


def fit_classifier(
    name: str,
    parameters: Mapping[str, Value],
    features: np.ndarray,
    labels: np.ndarray,
    groups: np.ndarray,
    *,
    balance: str = "none",
    seed: int = 0,
) -> FittedClassifier:
    """Fit on training rows only. A view has the group of its source image.

    Shapes: `features` (rows, features); `labels` and `groups` (rows,).
    """
    row = CLASSIFIERS.get(name) or Classifier("your own", name)
    settings = {key: None if value == "none" else value for key, value in parameters.items()}
    components, scale = (settings.pop(key, None) if name in CLASSIFIERS else None for key in ("pca", "scale"))
    steps: list[tuple[str, Any]] = [("scale", StandardScaler())] if scale else []
    if isinstance(components, int):
        kept = min(components, len(features) - 1, features.shape[1])
        steps.append(("pca", PCA(kept, svd_solver="randomized", iterated_power=2, random_state=seed)))
    front = Pipeline(steps or [("unchanged", "passthrough")])
    features = front.fit_transform(features)

    if balance == "sampling":
        rows = even_out(labels, np.random.default_rng(seed))
        features, labels, groups = features[rows], labels[rows], groups[rows]
    estimator = _build(row, settings, seed)
    weighted = balance == "weights" and has_fit_parameter(estimator, "sample_weight")
    if not hasattr(estimator, "predict_proba"):
        estimator = CalibratedClassifierCV(estimator, cv=_inner_folds(labels, groups), ensemble=False)
    estimator.fit(
        features, labels, **({"sample_weight": compute_sample_weight("balanced", labels)} if weighted else {})
    )
    correction = 1 / np.bincount(labels) if balance == "weights" and not weighted else None
    return FittedClassifier(front, estimator, correction)


class MarginSvm(SVC):
    """Scores a class by its smallest margin against any other.

    With several classes, scikit-learn's score is mostly a count of votes, which ranks images coarsely.
    """

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        pairwise, classes = super().decision_function(X), len(self.classes_)
        if classes == 2:
            return pairwise
        margins = np.full((len(pairwise), classes, classes), np.inf)
        first, second = np.triu_indices(classes, 1)
        margins[:, first, second], margins[:, second, first] = pairwise, -pairwise
        return margins.min(2)


def logistic(*, C: float = 1.0, **settings: Any) -> LogisticRegression:
    """Papers give `C`, and scikit-learn takes its inverse."""
    return LogisticRegression(alpha=1 / C, **settings)


def adaboost(*, max_depth: int = 1, max_features: float | str | None = None, **settings: Any) -> Any:
    from sklearn.ensemble import AdaBoostClassifier
    from sklearn.tree import DecisionTreeClassifier

    return AdaBoostClassifier(
        DecisionTreeClassifier(max_depth=max_depth, max_features=max_features), **settings
    )


def _build(row: Classifier, settings: dict[str, Any], seed: int) -> Any:
    estimator = row.load()(**row.fixed, **(row.shrinking if "shrinkage" in settings else {}), **settings)
    if hasattr(estimator, "get_params"):
        accepted = estimator.get_params(deep=False)
        if "random_state" in accepted and "random_state" not in settings:
            estimator.set_params(random_state=seed)
        # The boosters take every core unless told. scikit-learn's own estimators take one.
        if "n_jobs" in accepted and not type(estimator).__module__.startswith("sklearn."):
            estimator.set_params(n_jobs=settings.get("n_jobs", 1))
    return estimator


def _inner_folds(labels: np.ndarray, groups: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Folds for calibration. Scores of a view whose source was trained on would be too confident."""
    classes = np.unique(labels)
    folds = list(
        StratifiedGroupKFold(min(CALIBRATION_FOLDS, len(np.unique(groups)))).split(labels, labels, groups)
    )
    if any(len(np.unique(labels[train])) < len(classes) for train, _ in folds):
        raise FarmError("a class has too few groups in the training part to calibrate this classifier.")
    return folds
