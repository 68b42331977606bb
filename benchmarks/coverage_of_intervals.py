"""How often 95% intervals cover the truth, and how often the truly best model counts as tied.

    python -m benchmarks.coverage_of_intervals [--repeats 2000]

Scores are normal, with half of their variance shared within a group, so the true values are known in
closed form. Exits with 1 if a coverage lies outside 93 to 97%.
"""

import argparse
import sys
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, ndtr

from farm.analysis.bootstrap import interval, resample, tied_with_best
from farm.analysis.metrics import measure
from farm.analysis.truth import Truth

PREVALENCE = 0.35
RESAMPLES = 1000
RIVALS = 30


@dataclass(frozen=True)
class Cohort:
    groups: int
    sizes: tuple[int, int]
    distance: float  # between the classes' mean scores, in deviations
    mixed: bool = False  # a group has images of both classes, as a slide's patches do

    def __str__(self) -> str:
        return f"{self.groups} groups of {self.sizes[0]} to {self.sizes[1]}" + ", mixed" * self.mixed

    @property
    def truths(self) -> dict[str, float]:
        right = ndtr(self.distance / 2)
        return {"auc": ndtr(self.distance / 2**0.5), "accuracy": right, "sensitivity": right}

    def draw(self, random: np.random.Generator, models: int = 1) -> tuple[Truth, np.ndarray]:
        group = np.repeat(np.arange(self.groups), random.integers(*self.sizes, self.groups, endpoint=True))
        if self.mixed:
            labels = random.random(len(group)) < random.beta(2, 4, self.groups)[group]
        else:
            labels = (random.random(self.groups) < PREVALENCE)[group]
        noise = random.normal(size=(models, self.groups))[:, group] + random.normal(size=(models, len(group)))
        chance = expit(self.distance * (labels - 0.5) + noise / 2**0.5)
        return Truth(labels.astype(int), 2, 1, group), np.stack([1 - chance, chance], 2)


COHORTS = [
    Cohort(500, (1, 2), 2.3),
    Cohort(150, (1, 7), 1.8),
    Cohort(150, (1, 7), 3.0),
    Cohort(40, (5, 25), 1.8),
    Cohort(60, (2, 40), 1.8, mixed=True),
]
# Shown without a target, as the limits of the method.
SMALL_COHORTS = [Cohort(60, (1, 1), 3.0), Cohort(15, (2, 60), 1.8, mixed=True)]


def coverage(
    cohort: Cohort, repeats: int, resamples: int = RESAMPLES, *, grouped: bool = True
) -> dict[str, float]:
    """For each metric, and last for plain percentiles of the AUC's resamples."""
    random, hits = np.random.default_rng(0), []
    for repeat in range(repeats):
        truth, probabilities = cohort.draw(random)
        truth = truth if grouped else replace(truth, groups=np.arange(len(truth.labels)))
        scores = measure(cohort.truths, truth, probabilities, truth.whole)
        resampled = measure(
            cohort.truths, truth, probabilities, resample(len(truth.whole), resamples, repeat)
        )
        bounds = [interval(name, scores[name][0], resampled[name], truth)[0] for name in scores]
        bounds.append(np.nanquantile(resampled["auc"], [0.025, 0.975]))
        values = [*cohort.truths.values(), cohort.truths["auc"]]
        hits.append([low <= value <= high for (low, high), value in zip(bounds, values, strict=True)])
    return dict(zip([*cohort.truths, "percentiles"], np.mean(hits, axis=0), strict=True))


def tied_share(cohort: Cohort, repeats: int, resamples: int = RESAMPLES) -> float:
    """Among equally good models, each of which is truly the best, the share that count as tied."""
    random, shares = np.random.default_rng(0), []
    for repeat in range(repeats):
        truth, probabilities = cohort.draw(random, RIVALS)
        scores = measure(["auc"], truth, probabilities, truth.whole)["auc"][:, 0]
        resampled = measure(["auc"], truth, probabilities, resample(cohort.groups, resamples, repeat))["auc"]
        shares.append(tied_with_best("auc", scores, resampled, truth).mean())
    return float(np.mean(shares))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--repeats", type=int, default=2000)
    repeats, missed = parser.parse_args().repeats, False
    print(f"{'':<30}true AUC     auc  accuracy  sensitivity  AUC by percentiles  tied")
    for cohort in (*COHORTS, *SMALL_COHORTS):
        found = coverage(cohort, repeats)
        cells = "{auc:6.1%}  {accuracy:8.1%}  {sensitivity:11.1%}  {percentiles:18.1%}".format(**found)
        ties = tied_share(cohort, repeats // 20)
        print(f"{cohort!s:<30}{cohort.truths['auc']:8.3f}  {cells}  {ties:.1%}", flush=True)
        missed |= cohort in COHORTS and not all(0.93 <= found[name] <= 0.97 for name in cohort.truths)
    sys.exit(missed)


if __name__ == "__main__":
    main()
