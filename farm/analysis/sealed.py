"""Scores on the sealed test set. Nothing else in the analysis reads its labels."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from farm.analysis.details import estimates, flat
from farm.analysis.evidence import Evidence, reported_metrics
from farm.store.folder import RunFolder


def test_scores(folder: RunFolder) -> pa.Table:
    """A row for each look: `look`, `trial_id`, and each metric with its `_low` and `_high`."""
    names = reported_metrics("patient" in folder.table("samples").column_names)
    rows = [
        {"look": look, "trial_id": trial_id, **flat(*_score(folder, look, trial_id), names)}
        for look, trial_id in _looks(folder)
    ]
    types = {"look": pa.int32(), "trial_id": pa.string()} | dict.fromkeys(flat({}, {}, names), pa.float64())
    return pa.Table.from_pylist(rows, pa.schema(types))


def sealed_summary(folder: RunFolder, winner: str | None) -> dict[str, Any]:
    """The `test*` entries of the summary."""
    looks = _looks(folder)
    images = folder.table("samples", ["fold"])["fold"].null_count
    scores = intervals = reason = None
    if own := [look for look, trial_id in looks if trial_id == winner]:
        assert winner
        scores, intervals = _score(folder, own[0], winner)
    elif not images:
        reason = "this run sealed no test set."
    elif not winner:
        reason = "no trial is complete."
    else:
        reason = "the winner has not been scored on it. 'farm test' does that, and counts the look."
    return {
        "test": scores,
        "test_interval": intervals,
        "test_reason": reason,
        "test_images": images,
        "test_looks": len(looks),
    }


def _looks(folder: RunFolder) -> list[tuple[int, str]]:
    looks = folder.table("test_predictions", ["look", "trial_id"]).to_pydict()
    return sorted(set(zip(looks["look"], looks["trial_id"], strict=True)))


def answers(folder: RunFolder, look: int, trial_id: str) -> tuple[Evidence, np.ndarray]:
    """The sealed images, and the probabilities that a look stored for them."""
    evidence = Evidence.of(folder, sealed=True)
    rows = folder.table("test_predictions").filter(pc.field("look") == look)
    return evidence, evidence.arrange([rows], [trial_id])[0]


def _score(folder: RunFolder, look: int, trial_id: str) -> tuple[dict[str, float], dict[str, list[float]]]:
    evidence, probabilities = answers(folder, look, trial_id)
    return estimates(evidence.truth, probabilities, evidence.settings)
