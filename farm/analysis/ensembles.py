"""Ensembles of stored predictions. No model is trained again."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from farm.analysis.evidence import Evidence
from farm.analysis.metrics import measure
from farm.analysis.truth import Truth
from farm.cache import digest
from farm.spec.ensembles import NEEDS_FOLDS, EnsembleSpec, picks
from farm.store.schema import Row

MODEL = "ensemble"

Shares = dict[int, float]  # a trial's position, to its weight


class Unbuildable(Exception):
    """The run lacks what an ensemble needs. The message says what."""


@dataclass(frozen=True)
class Ensemble:
    name: str
    spec: EnsembleSpec
    members: dict[str, float]  # chosen on all folds
    probabilities: np.ndarray  # for each fold, from members that were chosen without it

    @property
    def trial_id(self) -> str:
        return f"ens-{digest(self.name, self.spec.method, sorted(self.members.items()))[:8]}"

    @property
    def description(self) -> str:
        kinds = {"top": "mean of the top", "greedy": "greedy blend of", "mean": "mean of"}
        trials = f"{len(self.members)} trial{'s' * (len(self.members) > 1)}"
        if self.spec.per:
            return f"mean of {trials}, the best of each {self.spec.per}"
        return f"{kinds[self.spec.method]} {trials}"


def build_ensemble(
    name: str,
    spec: EnsembleSpec,
    evidence: Evidence,
    trials: Sequence[Row],
    probabilities: np.ndarray,
    standing: np.ndarray,
) -> Ensemble:
    """`standing` is each trial's ranking metric without each fold and last on all, (trials, folds + 1)."""
    if spec.learns and evidence.folds == 1:
        raise Unbuildable(f"{spec.method} {NEEDS_FOLDS}.")
    settings = [{"search": trial["search"], "model": trial["model"], **trial["config"]} for trial in trials]
    pool = _pool(spec, settings)

    def choose(without: int) -> Shares:
        ranked = pool[np.argsort(-standing[pool, without], kind="stable")].tolist()
        if spec.method == "greedy":
            rows, shortlist = np.flatnonzero(evidence.fold != without), ranked[: spec.shortlist]
            candidates = probabilities[np.ix_(shortlist, rows)]
            steps = _greedy(evidence.metric, evidence.truth.take(rows), candidates, spec.places)
            ranked = [shortlist[step] for step in steps]
        elif spec.method == "top":
            ranked = _top(ranked, [repr(each.get(spec.per or "")) for each in settings], spec.places)
        return {trial: count / len(ranked) for trial, count in sorted(Counter(ranked).items())}

    blended = np.empty_like(probabilities[0])
    for fold in range(evidence.folds):
        rows = np.flatnonzero(evidence.fold == fold)
        blended[rows] = sum(
            share * probabilities[trial, rows].astype(np.float64) for trial, share in choose(fold).items()
        )
    members = {trials[trial]["trial_id"]: share for trial, share in choose(evidence.folds).items()}
    return Ensemble(name, spec, members, blended)


def _pool(spec: EnsembleSpec, settings: list[Row]) -> np.ndarray:
    pool: set[int] = set()
    for pick in spec.members or [{}]:
        found = {index for index, each in enumerate(settings) if picks(pick, each)}
        # A method that chooses can do without a candidate. A plain mean would be another ensemble.
        if not found and not spec.learns:
            wanted = ", ".join(f"{path}: {value}" for path, value in pick.items())
            raise Unbuildable(f"no complete trial has {wanted}. If it was pruned, use scheduler: none.")
        pool |= found
    if spec.per:
        pool = {index for index in pool if spec.per in settings[index]}
    if len(pool) < 2:
        raise Unbuildable(f"it needs two complete trials to draw on, and has {len(pool)}.")
    return np.array(sorted(pool))


def _top(ranked: list[int], kinds: list[str], places: int) -> list[int]:
    taken: Counter[str] = Counter()
    chosen = []
    for trial in ranked:
        taken[kinds[trial]] += 1
        if taken[kinds[trial]] <= places:
            chosen.append(trial)
    return chosen


def _greedy(metric: str, truth: Truth, candidates: np.ndarray, steps: int) -> list[int]:
    """Forward selection with replacement. A step always adds a trial, even if the metric falls."""
    total, chosen = np.zeros_like(candidates[0]), []
    for size in range(1, steps + 1):
        blends = (total + candidates) / size
        scores = measure([metric], truth, blends, truth.whole)[metric][:, 0]
        # Accuracy moves in whole images, so many blends score the same. The Brier score then decides.
        best = np.flatnonzero(~(scores < scores.max() - 1e-12))
        chosen.append(int(best[measure(["brier"], truth, blends[best], truth.whole)["brier"].argmin()]))
        total += candidates[chosen[-1]]
    return chosen
