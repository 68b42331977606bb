"""The winner's score, corrected for having been selected.

This is bootstrap bias-corrected cross-validation (doi:10.1007/s10994-018-5714-4), with groups in place
of single images. Each resample picks its own winner, which is scored on the groups that it left out.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from farm.analysis.bootstrap import interval
from farm.analysis.evidence import Evidence, finite
from farm.analysis.metrics import ERRORS
from farm.analysis.truth import weighted

# On the third of the data that a resample leaves out, this would be far higher than on all of it.
_BIASED_WHEN_SMALL = "calibration_error"


def no_correction(reason: str) -> dict[str, Any]:
    return {"corrected": None, "corrected_interval": None, "corrected_reason": reason}


def correct(
    evidence: Evidence, probabilities: np.ndarray, resampled: np.ndarray, seen: int
) -> dict[str, Any]:
    """The `corrected*` entries of the summary.

    Args:
        probabilities: (rows, images, classes). Equal scores go to the first row, so the order of the
            rows must owe nothing to their scores.
        resampled: The ranking metric of each row in each of `evidence.resamples`.
        seen: How many folds, from the first, steered the search. They may help to pick a resample's
            winner, as they help to pick the real one, but they never score it.
    """
    if seen >= evidence.folds:
        folds = "the only fold" if evidence.folds == 1 else f"all {evidence.folds} folds"
        return no_correction(
            f"pruning or the sampler saw {folds}, so none is left to judge the survivors. "
            "Start a run with more folds, or with a grid and scheduler: none."
        )
    clean = evidence.in_fold[:, seen:].sum(1, keepdims=True) > 0
    left_out = (evidence.resamples == 0) & clean
    usable = np.isfinite(resampled).all(0) & (weighted([evidence.truth.sizes], left_out)[0] > 0).all(0)
    names = [name for name in evidence.reported if name != _BIASED_WHEN_SMALL]
    scores = {name: np.full(len(usable), np.nan) for name in names}
    winners = resampled.argmax(0)
    for winner in np.unique(winners[usable]):
        won = usable & (winners == winner)
        for name, values in evidence.measure(names, probabilities[winner, None], left_out[:, won]).items():
            scores[name][won] = values[0]
    # Too few resamples would give a mean that is itself noise.
    enough = {name: values for name, values in scores.items() if np.isfinite(values).mean() >= 0.1}
    if evidence.metric not in enough:
        return no_correction("too few resamples leave out a group of every class. It takes more images.")
    means = {name: np.nanmean(values, keepdims=True) for name, values in enough.items()}
    # A resample leaves out 1 in e groups. Their score varies e - 1 times as much as that of all groups.
    narrowed = {name: values[None] / math.sqrt(math.e - 1) for name, values in enough.items()}
    judges = evidence.truth.take(evidence.fold >= seen)
    return {
        "corrected": finite({name: mean[0] for name, mean in means.items()}),
        "corrected_interval": finite(
            {name: interval(name, means[name], narrowed[name], judges)[0] for name in _bounded(enough)}
        ),
        "corrected_reason": None,
        "corrected_folds": list(range(seen, evidence.folds)),
        "corrected_images": len(judges.labels),
    }


def _bounded(names: Iterable[str]) -> list[str]:
    return [name for name in names if name not in ERRORS]
