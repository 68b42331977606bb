"""Metrics of the ROC and precision-recall curves of one class, under many weightings at once.

Each is a weighted mean, over the positive images, of something that depends on how much weight
scores below that image. So one sort serves every resample.
"""

import math
from collections.abc import Collection, Iterator
from functools import cached_property

import numpy as np

from farm.analysis.truth import Truth, weighted

AREAS = ("auc", "auc_pr", "sensitivity_at_specificity")
_CELLS = 1 << 20  # images times weightings that are held at once
_NARROWEST = 16


def strips(truth: Truth, weights: np.ndarray) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """The columns of (groups, weightings) in pieces that fit the cache, each with its classes' totals.

    Both are held as the narrowest integers that are safe.
    """
    totals = weighted([truth.sizes], weights)[0]
    kind, width = (
        np.min_scalar_type(2 * int(totals.sum(0).max())),
        max(_NARROWEST, _CELLS // len(truth.labels)),
    )
    for start in range(0, weights.shape[1], width):
        span = slice(start, start + width)
        yield span, weights[:, span].astype(kind, order="C"), totals[:, span].astype(kind)


class Sides:
    """The images of one class and the others, each with their groups."""

    def __init__(self, truth: Truth, label: int) -> None:
        inside, outside = np.flatnonzero(truth.labels == label), np.flatnonzero(truth.labels != label)
        self.positive, self.negative = (inside, truth.groups[inside]), (outside, truth.groups[outside])


class Ordering:
    """One model's images in the order of their score for one class."""

    def __init__(self, sides: Sides, scores: np.ndarray, *, wide: bool) -> None:
        """`wide` trades the last digits for speed, which suits the many weightings of a bootstrap."""
        self._positives, self._own = _ascending(scores, *sides.positive)
        negatives, others = _ascending(scores, *sides.negative)
        below = negatives.searchsorted(self._positives)
        self._ties = np.flatnonzero(np.append(negatives, np.float32("nan"))[below] == self._positives)
        up_to = negatives.searchsorted(self._positives[self._ties], "right")
        self._negatives_before = _RunningSum(others, np.concatenate([below, up_to, [len(negatives)]]), wide)
        self._wide = wide

    def areas(
        self, names: Collection[str], strip: np.ndarray, found: np.ndarray, specificity: float
    ) -> dict[str, np.ndarray]:
        """Each of `names` under each weighting of one of `strips`. `found` is this class's total."""
        real, count = np.float32 if self._wide else np.float64, len(self._own)
        sums, weight = self._negatives_before(strip), strip.take(self._own, axis=0)
        rejected, total = sums[:count], sums[-1].astype(np.float64)
        values = {}
        for name in names:
            if name == "auc":
                each, scale = rejected + rejected, 2 * total
                each[self._ties] = rejected[self._ties] + sums[count:-1]
            elif name == "auc_pr":
                right = (found - self._positives_before(strip)).astype(real)
                each, scale = right / np.maximum(right + (sums[-1] - rejected), 1), np.ones(1)
            else:
                each, scale = rejected >= np.ceil(specificity * total - 1e-9), np.ones(1)
            summed = np.einsum("ij,ij->j", weight, each, dtype=real, casting="unsafe")
            values[name] = np.where(total > 0, summed / (scale * found.astype(np.float64)), np.nan)
        return values

    @cached_property
    def _positives_before(self) -> _RunningSum:
        return _RunningSum(self._own, self._positives.searchsorted(self._positives), self._wide)


def _ascending(scores: np.ndarray, rows: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    scores = scores[rows]
    order = scores.argsort()
    return scores[order], groups[order]


class _RunningSum:
    """Gives `weights[rows[:place]].sum(0)` for each of `places`.

    NumPy's cumsum takes one number at a time. Cutting the rows into blocks that advance in step lets
    one vector addition serve every block and weighting.
    """

    def __init__(self, rows: np.ndarray, places: np.ndarray, wide: bool) -> None:
        length = math.isqrt(len(rows)) // 4 + 1 if wide else 1
        blocks = len(rows) // length + 1
        shifted = np.zeros(blocks * length, np.intp)
        shifted[1 : len(rows) + 1] = rows
        self._rows = np.ascontiguousarray(shifted.reshape(blocks, length).T)
        self._places = places % length * blocks + places // length if wide else places

    def __call__(self, weights: np.ndarray) -> np.ndarray:
        sums = weights.take(self._rows, axis=0)
        sums[0, 0] = 0
        for step in range(1, len(sums)):
            sums[step] += sums[step - 1]
        sums[:, 1:] += sums[-1, :-1].cumsum(0, dtype=sums.dtype)
        return sums.reshape(-1, weights.shape[1]).take(self._places, axis=0)
