"""Whether one set of trials beats another, trial for trial."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from farm.analysis.bootstrap import LEVEL, Support, spread
from farm.analysis.evidence import Evidence
from farm.store.schema import Row

Pair = tuple[Sequence[int], Sequence[int]]  # the trials on each side, which are averaged


@dataclass(frozen=True, eq=False)
class Contest:
    """Trials' predictions, to be set against each other on one metric."""

    evidence: Evidence
    metric: str
    probabilities: np.ndarray

    def effect(self, pairs: Sequence[Pair], first_fold: int = 0) -> Row:
        """The mean of a less b over the pairs and over the folds from `first_fold` on, with its tests."""
        a, b = (
            np.array([self._folds[side, first_fold:].mean(0) for side in sides])
            for sides in zip(*pairs, strict=True)
        )
        gaps = a - b  # (pairs, folds)
        effect, folds = float(gaps.mean()), gaps.shape[1]
        if folds > 1:
            # Pairs share their images, so they are no replicates. Each fold gives one observation.
            observed, freedom, test = gaps.mean(0), folds - 1.0, "corrected t"
            variance = observed.var(ddof=1) * (1 / folds + self._overlap(first_fold))
        else:
            observed, test = gaps[:, 0], "bootstrap"
            variance, freedom = self._resampled_variance(pairs, first_fold)
            variance += _variance_of_mean(observed) if len(pairs) > 1 else 0
        low, high, p = _t_test(effect, variance, freedom)
        return {
            "score_a": float(a.mean()),
            "score_b": float(b.mean()),
            "effect": effect,
            "low": low,
            "high": high,
            "p": p,
            "p_plain": _t_test(effect, _variance_of_mean(observed), len(observed) - 1)[2],
            "test": test,
            "folds": folds,
        }

    @cached_property
    def _folds(self) -> np.ndarray:
        return self.evidence.measure([self.metric], self.probabilities, self.evidence.in_fold)[self.metric]

    def _overlap(self, first_fold: int) -> float:
        """Held-out over training images: Nadeau and Bengio's term for folds that share training data."""
        fold = self.evidence.folder.table("samples", ["fold"])["fold"]
        held = np.bincount(self.evidence.fold)[first_fold:].mean()
        return held / (len(fold) - fold.null_count - held)

    @cached_property
    def _last_fold_resampled(self) -> np.ndarray:
        evidence = self.evidence
        weights = evidence.resamples * (evidence.in_fold[:, -1:] > 0)
        return evidence.measure([self.metric], self.probabilities, weights)[self.metric]

    def _resampled_variance(self, pairs: Sequence[Pair], fold: int) -> tuple[float, float]:
        """Of the mean effect on the last fold alone, with its degrees of freedom."""
        scores = self._last_fold_resampled
        gaps = np.mean([scores[a, :].mean(0) - scores[b, :].mean(0) for a, b in pairs], axis=0)
        support = Support.of(self.metric, self.evidence.truth.take(self.evidence.fold == fold))
        return (spread(gaps[None])[0] * support.widening) ** 2, support.freedom


def _variance_of_mean(values: np.ndarray) -> float:
    return values.var(ddof=1) / len(values) if len(values) > 1 else np.nan


def _t_test(effect: float, variance: float, freedom: float) -> tuple[float, float, float]:
    """The interval and the two-sided p-value."""
    from scipy.special import stdtr, stdtrit

    error = np.sqrt(variance)
    if error < 1e-12:  # the same gap everywhere, from which no spread can be judged
        return (0, 0, 1) if abs(effect) < 1e-12 else (np.nan, np.nan, np.nan)
    half = stdtrit(freedom, (1 + LEVEL) / 2) * error
    return effect - half, effect + half, 2 * stdtr(freedom, -abs(effect) / error)


def holm(p_values: Sequence[float]) -> list[float]:
    """P-values adjusted so that the chance of any false finding among them stays at the level asked."""
    adjusted, floor = [0.0] * len(p_values), 0.0
    for step, index in enumerate(np.argsort(p_values).tolist()):
        adjusted[index] = floor = min(1.0, max(floor, (len(p_values) - step) * p_values[index]))
    return adjusted
