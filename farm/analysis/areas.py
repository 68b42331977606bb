"""Metrics of the ROC and precision-recall curves of one class, under many weightings at once.

Each is a weighted mean, over the positive images, of something that depends on how much weight
scores below that image. So one sort serves every resample.
"""

import math
from collections.abc import Collection

import numpy as np

AREAS = ("auc", "auc_pr", "sensitivity_at_specificity")
_CELLS = 1 << 20  # images times weightings that are held at once


def areas(
    names: Collection[str],
    is_positive: np.ndarray,
    scores: np.ndarray,
    groups: np.ndarray,
    weights: np.ndarray,
    specificity: float,
) -> dict[str, np.ndarray]:
    """Each of `names` under each column of `weights`, which is (groups, weightings)."""
    (positives, own), (negatives, others) = (
        _ascending(scores[side], groups[side]) for side in (is_positive, ~is_positive)
    )
    below, up_to = negatives.searchsorted(positives), negatives.searchsorted(positives, "right")
    values = {name: np.empty(weights.shape[1]) for name in names}
    width = max(16, _CELLS // len(scores))
    for start in range(0, weights.shape[1], width):
        span = slice(start, start + width)
        weight, passed = weights[own, span], _running(weights[others, span])
        found, rejected, total = weight.sum(0), passed[below], passed[-1]
        for name in names:
            if name == "auc":
                value = np.einsum("ij,ij->j", weight, rejected + passed[up_to]) / (2 * total)
            elif name == "auc_pr":
                right = found - _running(weight)[positives.searchsorted(positives)]
                value = np.einsum("ij,ij->j", weight, right / np.maximum(right + total - rejected, 1))
            else:
                enough = np.ceil(specificity * total.astype(np.float64) - 1e-9)
                value = np.where(total > 0, (weight * (rejected >= enough)).sum(0), np.nan)
            values[name][span] = value / found
    return values


def _ascending(scores: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = scores.argsort()
    return scores[order], groups[order]


def _running(values: np.ndarray) -> np.ndarray:
    """Row i is the sum of the rows before i, so there is one row more."""
    rows, width = values.shape
    block = math.isqrt(rows) + 1
    sums = np.zeros((-(-(rows + 1) // block) * block, width), values.dtype)
    sums[1 : rows + 1] = values
    if width < 16:
        return sums[: rows + 1].cumsum(0)
    # NumPy's cumsum takes one number at a time. Adding whole rows, block by block, uses vector units.
    blocks = sums.reshape(-1, block, width)
    for row in range(1, block):
        blocks[:, row] += blocks[:, row - 1]
    blocks[1:] += blocks[:-1, -1:].cumsum(0)
    return sums[: rows + 1]
