"""The statistics of a run's complete trials and of its ensembles."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from farm.analysis.bootstrap import interval, tied_with_best
from farm.analysis.correction import correct
from farm.analysis.ensembles import Ensemble, Unbuildable, build_ensemble
from farm.analysis.evidence import Evidence, finite, fold_statistics, headline_metrics
from farm.spec.ensembles import EnsembleSpec
from farm.store.schema import Row


@dataclass(frozen=True)
class Assessment:
    ensembles: list[Ensemble] = field(default_factory=list)
    columns: dict[str, np.ndarray] = field(default_factory=dict)  # the trials first, then the ensembles
    summary: dict[str, Any] = field(default_factory=dict)


def assess(evidence: Evidence, trials: Sequence[Row], seen: int) -> Assessment:
    """`trials` are complete and in the order of their ids. The first `seen` folds steered the search."""
    truth, metric, count = evidence.truth, evidence.metric, len(trials)
    specs = evidence.folder.facts.get("ensembles") or {}
    probabilities = np.empty((count + len(specs), len(truth.labels), truth.classes), np.float32)
    evidence.read([trial["trial_id"] for trial in trials], probabilities[:count])
    ensembles, skipped = _ensembles(evidence, specs, trials, probabilities[:count])
    probabilities = probabilities[: count + len(ensembles)]
    for row, ensemble in enumerate(ensembles, count):
        probabilities[row] = ensemble.probabilities

    pooled = evidence.measure(evidence.reported, probabilities, truth.whole)
    columns = {name: values[:, 0] for name, values in pooled.items()}
    columns["one_class"] = np.array([np.ptp(each.argmax(1)) == 0 for each in probabilities])
    headline = headline_metrics(metric)
    for name, values in evidence.measure(headline, probabilities, evidence.in_fold).items():
        columns |= {f"{name}_{part}": value for part, value in fold_statistics(values).items()}
    resampled = evidence.measure(headline, probabilities, evidence.resamples)
    for name in headline:
        columns[f"{name}_low"], columns[f"{name}_high"] = interval(
            name, columns[name], resampled[name], truth
        ).T
    columns["tied_with_best"] = tied_with_best(metric, columns[metric], resampled[metric], truth)

    summary = correct(evidence, probabilities, resampled[metric], seen) | {"skipped_ensembles": skipped}
    if summary["corrected"]:
        clean = evidence.in_fold[:, seen:].sum(1, keepdims=True)
        there = evidence.measure(headline, probabilities[columns[metric].argmax(), None], clean)
        summary["raw_on_corrected_folds"] = finite({name: value.item() for name, value in there.items()})
    return Assessment(ensembles, columns, summary)


def _ensembles(
    evidence: Evidence, specs: dict[str, Row], trials: Sequence[Row], probabilities: np.ndarray
) -> tuple[list[Ensemble], dict[str, str]]:
    built: list[Ensemble] = []
    skipped: dict[str, str] = {}
    if specs:
        weights = np.hstack([1 - evidence.in_fold, evidence.truth.whole])
        standing = evidence.measure([evidence.metric], probabilities, weights)[evidence.metric]
    for name, spec in specs.items():
        try:
            built.append(
                build_ensemble(name, EnsembleSpec(**spec), evidence, trials, probabilities, standing)
            )
        except Unbuildable as reason:
            skipped[name] = str(reason)
    return built, skipped
