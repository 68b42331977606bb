"""Resampling groups of images, and the intervals and ties that follow from it."""

from dataclasses import dataclass

import numpy as np

from farm.analysis.truth import Truth
from farm.spec.metrics import PATIENT

LEVEL = 0.95


def resample(groups: int, count: int, seed: int) -> np.ndarray:
    """How often each group is drawn in each of `count` resamples, (groups, count)."""
    random = np.random.default_rng(seed)
    weights = np.empty((count, groups), np.uint8)
    for drawn in weights:
        drawn[:] = np.bincount(random.integers(groups, size=groups), minlength=groups)
    return np.ascontiguousarray(weights.T)


@dataclass(frozen=True)
class Support:
    """How many independent observations stand behind a metric."""

    effective: float  # groups, discounted where a few large ones hold most of the images
    scarcest: int  # groups that hold the rarest class on which the metric rests

    @classmethod
    def of(cls, metric: str, truth: Truth) -> Support:
        if metric.startswith(PATIENT) and truth.patients is not None:
            truth = truth.diagnoses
        sizes, name = truth.sizes.astype(np.float64), metric.removeprefix(PATIENT)
        if name in ("accuracy", "one_vs_rest_accuracy", "recognition_rate"):
            sizes = sizes.sum(0, keepdims=True)
        elif name in ("sensitivity", "specificity") and truth.positive is not None:
            own = sizes[truth.positive]
            sizes = (own if name == "sensitivity" else sizes.sum(0) - own)[None]
        else:
            sizes = sizes[truth.present]
        kish = sizes.sum(1) ** 2 / np.maximum((sizes**2).sum(1), 1)
        return cls(float(kish.min()), int(np.count_nonzero(sizes, axis=1).min()))

    @property
    def freedom(self) -> float:
        return max(self.effective - 1, 1)

    @property
    def widening(self) -> float:
        """Resampling n groups gives a variance that is too small by (n - 1) / n."""
        return (1 + 1 / self.freedom) ** 0.5

    def quantile(self, probability: float) -> float:
        """How many bootstrap deviations reach this probability. With few groups, it takes more."""
        from scipy.special import stdtrit

        return float(stdtrit(self.freedom, probability)) * self.widening


def spread(resampled: np.ndarray) -> np.ndarray:
    """The deviation of each row of (models, resamples), over the resamples where it is defined."""
    defined = np.isfinite(resampled).all(0)
    if defined.sum() < 2:
        return np.full(len(resampled), np.nan)
    return np.concatenate([block[:, defined].std(1, ddof=1) for block in _blocks(resampled)])


def interval(metric: str, scores: np.ndarray, resampled: np.ndarray, truth: Truth) -> np.ndarray:
    """The 95% interval of each score, (models, 2). `resampled` is (models, resamples).

    It is Wilson's interval for a proportion, at the sample size that has the bootstrap's variance.
    Percentiles of the resamples cover too seldom near 1, and give a perfect score no width at all.
    """
    support, floor = Support.of(metric, truth), -1 if metric == "mcc" else 0
    if support.scarcest < 2:  # resamples of one group are all alike
        return np.full((len(scores), 2), np.nan)
    share = np.clip((scores - floor) / (1 - floor), 0, 1)
    variance = (spread(resampled) / (1 - floor)) ** 2
    # A few groups can all score alike by chance, and their resamples then show no variance.
    extreme = (share * (1 - share) < 1e-9) | (variance < 1e-12)
    with np.errstate(invalid="ignore", divide="ignore"):
        inverse_size = np.where(extreme, 1 / support.scarcest, variance / (share * (1 - share)))
    pull = support.quantile((1 + LEVEL) / 2) ** 2 * inverse_size
    centre, half = share + pull / 2, np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    bounds = np.stack([centre - half, centre + half], 1) / (1 + pull[:, None])
    bounds = floor + (1 - floor) * bounds.clip(0, 1)
    return np.stack([np.minimum(bounds[:, 0], scores), np.maximum(bounds[:, 1], scores)], 1)


def tied_with_best(metric: str, scores: np.ndarray, resampled: np.ndarray, truth: Truth) -> np.ndarray:
    """Which models the data cannot tell from the best.

    Each gap to the best is divided by its deviation over the paired resamples. The bar is the size
    that the largest of all those ratios reaches by chance in 5% of resamples.
    """
    from scipy.special import ndtr

    best = scores.argmax()
    gaps = scores[best] - scores
    defined = np.isfinite(resampled).all(0)
    if defined.sum() < 2:
        return np.ones(len(scores), bool)
    deviations, largest = [], np.zeros(defined.sum())
    for block in _blocks(resampled):
        noise = (resampled[best] - block)[:, defined]
        noise -= noise.mean(1, keepdims=True)
        deviations.append(np.maximum(noise.std(1, ddof=1), 1e-6))  # below that lies only rounding
        largest = np.maximum(largest, (np.abs(noise) / deviations[-1][:, None]).max(0))
    chance = np.clip(ndtr(np.quantile(largest, LEVEL)), (1 + LEVEL) / 2, 1 - 1e-12)
    return gaps <= Support.of(metric, truth).quantile(chance) * np.concatenate(deviations)


def _blocks(resampled: np.ndarray) -> list[np.ndarray]:
    """With thousands of models this is the largest array of a sweep, so it is never copied whole."""
    return np.array_split(resampled, len(resampled) // 1000 + 1)
