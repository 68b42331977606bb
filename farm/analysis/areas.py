"""Metrics of the ROC and precision-recall curves of one class, under many weightings at once.

Each is a weighted mean, over the positive images, of something that depends on how much weight
scores below that image. So one sort serves every resample.
"""

import math
from collections.abc import Collection, Sequence

import numpy as np

from farm.analysis.truth import Truth

AREAS = ("auc", "auc_pr", "sensitivity_at_specificity")
_CELLS = 1 << 20  # images times weightings that are held at once
_WIDE = 16  # weightings, from which speed is worth more than the last digits


def strips(truth: Truth, weights: np.ndarray) -> list[np.ndarray]:
    """The columns of (groups, weightings) in pieces that fit the cache, as the narrowest safe integers."""
    most = (truth.sizes.sum(0).astype(weights.dtype) @ weights[: truth.sizes.shape[1]]).max()
    kind, width = np.min_scalar_type(2 * int(most) + 2), max(_WIDE, _CELLS // len(truth.labels))
    return [weights[:, start : start + width].astype(kind) for start in range(0, weights.shape[1], width)]


def areas(
    names: Collection[str],
    is_positive: np.ndarray,
    scores: np.ndarray,
    groups: np.ndarray,
    weights: Sequence[np.ndarray],
    specificity: float,
) -> dict[str, np.ndarray]:
    """Each of `names` under each weighting. `weights` is what `strips` gives."""
    (positives, own), (negatives, others) = (
        _ascending(scores[side], groups[side]) for side in (is_positive, ~is_positive)
    )
    below, up_to = negatives.searchsorted(positives), negatives.searchsorted(positives, "right")
    ties = np.flatnonzero(below != up_to)
    places = np.concatenate([below, up_to[ties], [len(negatives)]])
    real = np.float32 if sum(strip.shape[1] for strip in weights) >= _WIDE else np.float64
    values: dict[str, list[np.ndarray]] = {name: [] for name in names}
    for strip in weights:
        sums = _sums_before(strip, others, places)
        rejected, total = sums[: len(own)], sums[-1].astype(np.float64)
        weight = strip.take(own, axis=0)
        found = weight.sum(0, dtype=strip.dtype)
        for name in names:
            if name == "auc":
                twice = rejected + rejected
                twice[ties] = rejected[ties] + sums[len(own) : -1]
                each, scale = twice.astype(real), 2 * total
            elif name == "auc_pr":
                right = (found - _sums_before(strip, own, positives.searchsorted(positives))).astype(real)
                each, scale = right / np.maximum(right + (sums[-1] - rejected), 1), np.ones_like(total)
            else:
                each, scale = (rejected >= np.ceil(specificity * total - 1e-9)).astype(real), total / total
            values[name].append(np.einsum("ij,ij->j", weight.astype(real), each) / (scale * found))
    return {name: np.concatenate(pieces) for name, pieces in values.items()}


def _ascending(scores: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = scores.argsort()
    return scores[order], groups[order]


def _sums_before(weights: np.ndarray, rows: np.ndarray, places: np.ndarray) -> np.ndarray:
    """`weights[rows[:place]].sum(0)` for each of `places`."""
    # NumPy's cumsum takes one number at a time. Cutting the rows into blocks that advance in step
    # lets one vector addition serve every block and weighting.
    length = math.isqrt(len(rows)) // 4 + 1 if weights.shape[1] > 1 else 1
    blocks = len(rows) // length + 1
    shifted = np.zeros(blocks * length, np.intp)
    shifted[1 : len(rows) + 1] = rows
    sums = weights.take(shifted.reshape(blocks, length).T, axis=0)
    sums[0, 0] = 0
    for step in range(1, length):
        sums[step] += sums[step - 1]
    carried = np.zeros_like(sums[0])
    sums[-1, :-1].cumsum(0, dtype=sums.dtype, out=carried[1:])
    sums += carried
    block, step_of = np.divmod(places, length)
    return sums.reshape(-1, weights.shape[1]).take(step_of * blocks + block, axis=0)
