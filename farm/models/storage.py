"""A fitted classifier as files, in formats whose loading runs no code from them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import skops.io

from farm.errors import FarmError
from farm.models.classifiers import FittedClassifier

CLASSIFIER, LIGHTGBM, XGBOOST = "classifier.skops", "lightgbm.txt", "xgboost.ubj"

# What farm's classifiers hold beyond the types that skops trusts by itself.
TRUSTED = frozenset(
    {
        "farm.models.classifiers.MarginSvm",
        "sklearn.calibration._CalibratedClassifier",
        "sklearn.calibration._SigmoidCalibration",
        "sklearn.tree._tree.Tree",
    }
)


def dump_classifier(name: str, classifier: FittedClassifier) -> dict[str, bytes]:
    estimator, booster = classifier.estimator, {}
    if name == "lightgbm":
        booster[LIGHTGBM] = estimator.booster_.model_to_string().encode()
    elif name == "xgboost":
        booster[XGBOOST] = bytes(estimator.get_booster().save_raw("ubj"))
    rest = [classifier.front, None if booster else estimator, classifier.prior_correction]
    return booster | {CLASSIFIER: skops.io.dumps(rest)}


def load_classifier(files: Mapping[str, bytes], *, trust_own_parts: bool = False) -> FittedClassifier:
    held = skops.io.get_untrusted_types(data=files[CLASSIFIER])
    if not trust_own_parts and (foreign := sorted(set(held) - TRUSTED)):
        raise FarmError(
            f"the classifier holds {', '.join(foreign)}, which is none of farm's own parts. "
            "If you made this model and trust it, load it with trust_own_parts=True."
        )
    front, estimator, correction = skops.io.loads(files[CLASSIFIER], trusted=held)
    if LIGHTGBM in files:
        estimator = _LightGbm(files[LIGHTGBM].decode())
    elif XGBOOST in files:
        from xgboost import XGBClassifier

        estimator = XGBClassifier(n_jobs=1)
        estimator.load_model(bytearray(files[XGBOOST]))
    return FittedClassifier(front, estimator, correction)


class _LightGbm:
    """LightGBM's own format restores a booster, and not the classifier around it."""

    def __init__(self, text: str) -> None:
        from lightgbm import Booster

        self.booster = Booster(model_str=text)

    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        scores: Any = self.booster.predict(features, num_threads=1)
        return np.column_stack([1 - scores, scores]) if scores.ndim == 1 else scores
