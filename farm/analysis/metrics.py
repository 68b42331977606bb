"""Metrics of predicted probabilities.

Labels are the argmax. With two classes, values are those of the positive class; with more, they are
the macro average of one class against the rest.
"""

import numpy as np


def score(
    labels: np.ndarray, probabilities: np.ndarray, positive: int | None, patients: np.ndarray | None = None
) -> dict[str, float]:
    """Every metric of `farm.spec.metrics.METRICS`, and the log loss. An undefined value is NaN.

    Shapes: `labels` (images,) of class indices; `probabilities` (images, classes).
    """
    classes = probabilities.shape[1]
    cells = labels * classes + probabilities.argmax(1)
    confusion = np.bincount(cells, minlength=classes**2).reshape(classes, classes)
    right, actual, called = confusion.diagonal(), confusion.sum(1), confusion.sum(0)
    judged = list(range(classes)) if positive is None else [positive]
    with np.errstate(invalid="ignore", divide="ignore"):
        areas = np.array([_areas(labels == index, probabilities[:, index]) for index in judged])
        recall = right / actual
        per_class = {
            "sensitivity": recall,
            "specificity": 1 - (called - right) / (len(labels) - actual),
            "precision": right / np.maximum(called, 1),
            "f1": 2 * right / (actual + called),
        }
    truth = probabilities[np.arange(len(labels)), labels]
    return {
        "loss": float(-np.log(np.maximum(truth, np.finfo(np.float32).eps), dtype=np.float64).mean()),
        "accuracy": float(right.sum() / len(labels)),
        "balanced_accuracy": float(recall.mean()),
        **{name: float(values[judged].mean()) for name, values in per_class.items()},
        "auc": float(areas[:, 0].mean()),
        "auc_pr": float(areas[:, 1].mean()),
    }


def _areas(is_positive: np.ndarray, scores: np.ndarray) -> tuple[float, float]:
    """The area under the ROC curve, and the average precision."""
    level = np.unique(-scores, return_inverse=True)[1]
    positives, negatives = np.bincount(level, is_positive), np.bincount(level, ~is_positive)
    found, false_alarms = positives.cumsum(), negatives.cumsum()
    roc = negatives @ (found - positives / 2) / (found[-1] * false_alarms[-1])
    return roc, positives @ (found / (found + false_alarms)) / found[-1]
