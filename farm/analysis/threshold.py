"""Answering with the positive class of two above a chosen probability, and not above one half."""

import math

import numpy as np

from farm.analysis.details import estimates
from farm.analysis.metrics import ERRORS
from farm.analysis.truth import Truth
from farm.errors import FarmError
from farm.spec.ensembles import StatisticsSpec


def fit_threshold(truth: Truth, probabilities: np.ndarray, sensitivity: float) -> float:
    """The most specific threshold that reaches this sensitivity.

    It lies midway between two images' probabilities, so that rounding cannot move either across it.
    """
    scores = probabilities[:, truth.positive].astype(np.float64)
    positives = np.sort(scores[truth.labels == truth.positive])[::-1]
    last = positives[max(math.ceil(sensitivity * len(positives) - 1e-9), 1) - 1]
    if not (below := scores[scores < last]).size:
        reached = math.floor(1000 * np.mean(positives > last)) / 1000
        cure = f"Ask for at most {reached:g}, or export" if reached else "Export"
        raise FarmError(
            f"This model reaches a sensitivity of {sensitivity:g} only by calling every image positive. "
            f"{cure} another trial."
        )
    return float((last + below.max()) / 2)


def tilted(probabilities: np.ndarray, positive: int | None, threshold: float | None) -> np.ndarray:
    """Scores whose argmax is the answer. They rank images, and average, as the probabilities do."""
    if threshold is None:
        return probabilities
    return probabilities / np.where(np.arange(2) == positive, threshold, 1 - threshold)


def estimates_at(
    threshold: float | None, truth: Truth, probabilities: np.ndarray, settings: StatisticsSpec
) -> tuple[dict[str, float], dict[str, list[float]]]:
    """As `estimates`, with the labels that a threshold gives."""
    scores, intervals = estimates(truth, tilted(probabilities, truth.positive, threshold), settings)
    return scores | estimates(truth, probabilities, settings, ERRORS)[0], intervals
