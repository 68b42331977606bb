"""Metrics of predicted probabilities.

Labels are the argmax. With two classes, values are those of the positive class; with more, they are
the macro average of one class against the rest. Every metric is computed under weights on the groups
of images, so the same code gives a score, its value on each fold and its bootstrap resamples.
"""

from collections.abc import Collection

import numpy as np
from threadpoolctl import threadpool_limits

from farm.analysis.areas import AREAS, Ordering, Sides, strips
from farm.analysis.truth import Truth, tally, weighted
from farm.data.threads import in_threads
from farm.spec.metrics import METRICS, PATIENT

ERRORS = ("loss", "brier", "calibration_error")  # lower is better
REPORTED = (*METRICS, "one_vs_rest_accuracy", "sensitivity_at_specificity", *ERRORS)
CALIBRATION_BINS = 10
_RECOGNITION = "patient_recognition_rate"
_CELLS = 1 << 21  # of probabilities or of results, that are worked on at once
_WIDE = 32  # weightings, from which they are taken for resamples
_LONG = 5000  # images

Scores = dict[str, np.ndarray]


def score(
    labels: np.ndarray, probabilities: np.ndarray, positive: int | None, patients: np.ndarray | None = None
) -> dict[str, float]:
    """Every metric of `farm.spec.metrics.METRICS`, and the log loss. An undefined value is NaN.

    Shapes: `labels` (images,) of class indices; `probabilities` (images, classes); `patients` (images,).
    """
    truth = Truth(labels, probabilities.shape[1], positive, np.zeros(len(labels), np.intp), patients)
    values = measure(("loss", *METRICS), truth, probabilities[None], truth.whole)
    return {name: value.item() for name, value in values.items()}


def measure(
    names: Collection[str],
    truth: Truth,
    probabilities: np.ndarray,
    weights: np.ndarray,
    specificity: float = 0.9,
) -> Scores:
    """Each of `names`, from `REPORTED`, as an array (models, weightings). An undefined value is NaN.

    Shapes: `probabilities` (models, images, classes); `weights` (groups, weightings), whole numbers
    that say how many times each group counts.
    """
    values = {name: np.full((len(probabilities), weights.shape[1]), np.nan) for name in names}
    batch = max(1, _CELLS // (truth.classes * max(len(truth.labels), weights.shape[1])))

    def fill(span: slice) -> None:
        with np.errstate(invalid="ignore", divide="ignore"):
            for family in (_of_labels, _of_order, _of_probabilities, _of_patients):
                for name, value in family(names, truth, probabilities[span], weights, specificity).items():
                    if name in values:
                        values[name][span] = value

    spans = [slice(start, start + batch) for start in range(0, len(probabilities), batch)]
    # On smaller arrays the time goes to Python, which threads do not share.
    if len(spans) > 1 and (weights.shape[1] >= _WIDE or len(truth.labels) >= _LONG):
        with threadpool_limits(1, "blas"):
            list(in_threads(fill, spans))
    else:
        list(map(fill, spans))
    return values


def _of_labels(
    names: Collection[str], truth: Truth, probabilities: np.ndarray, weights: np.ndarray, _: float
) -> Scores:
    if all(name in (*AREAS, *ERRORS) or name.startswith(PATIENT) for name in names):
        return {}
    (classes, groups), judged = truth.sizes.shape, truth.judged
    answers = probabilities.argmax(2)
    actual = weighted([truth.sizes], weights)
    called = weighted([tally(each, classes, truth.groups, groups) for each in answers], weights)
    right = weighted(
        [tally(each, classes, truth.groups, groups, each == truth.labels) for each in answers], weights
    )
    total, hits = actual.sum(1), right.sum(1)
    recall, rest = right / actual, total[:, None] - actual
    spread = np.sqrt((total**2 - (called**2).sum(1)) * (total**2 - (actual**2).sum(1)))
    per_class = {
        "sensitivity": recall,
        "specificity": 1 - (called - right) / rest,
        "precision": right / np.maximum(called, 1),
        "f1": 2 * right / (actual + called),
        "one_vs_rest_accuracy": (rest - called + 2 * right) / total[:, None],
    }
    return {
        "accuracy": hits / total,
        "balanced_accuracy": recall[:, truth.present].mean(1),
        "mcc": (hits * total - (called * actual).sum(1)) / np.maximum(spread, 1),
        **{name: value[:, judged].mean(1) for name, value in per_class.items()},
    }


def _of_order(
    names: Collection[str], truth: Truth, probabilities: np.ndarray, weights: np.ndarray, specificity: float
) -> Scores:
    sums = {name: np.zeros((len(probabilities), weights.shape[1])) for name in AREAS if name in names}
    if not sums:
        return {}
    sides = {label: Sides(truth, label) for label in truth.judged}
    orderings = [
        (model, label, Ordering(sides[label], each[:, label], wide=weights.shape[1] >= _WIDE))
        for model, each in enumerate(probabilities)
        for label in truth.judged
    ]
    for span, strip, totals in strips(truth, weights):
        for model, label, ordering in orderings:
            for name, value in ordering.areas(sums, strip, totals[label], specificity).items():
                sums[name][model, span] += value
    return {name: value / len(truth.judged) for name, value in sums.items()}


def _of_probabilities(
    names: Collection[str], truth: Truth, probabilities: np.ndarray, weights: np.ndarray, _: float
) -> Scores:
    if not any(name in ERRORS for name in names):
        return {}
    groups, values = truth.sizes.shape[1], {}
    total = weighted([truth.sizes], weights)[0].sum(0)
    given = probabilities[:, np.arange(len(truth.labels)), truth.labels].astype(np.float64)
    if "loss" in names:
        values["loss"] = _summed(-np.log(np.maximum(given, np.finfo(np.float32).eps)), truth, weights)
    if "brier" in names:
        squares = np.einsum("mic,mic->mi", probabilities, probabilities, dtype=np.float64) - 2 * given + 1
        values["brier"] = _summed(squares, truth, weights) / (2 if truth.classes == 2 else 1)
    if "calibration_error" in names:
        confidence = probabilities.max(2).astype(np.float64)
        gaps = confidence - (probabilities.argmax(2) == truth.labels)
        # Rounding keeps a confidence of 0.6, as five neighbours give, in one bin at any precision.
        bins = np.ceil((confidence * CALIBRATION_BINS).round(5)).astype(np.intp).clip(1, CALIBRATION_BINS) - 1
        tables = [
            tally(each, CALIBRATION_BINS, truth.groups, groups, gap)
            for each, gap in zip(bins, gaps, strict=True)
        ]
        values["calibration_error"] = np.abs(weighted(tables, weights)).sum(1)
    return {name: value / total for name, value in values.items()}


def _summed(values: np.ndarray, truth: Truth, weights: np.ndarray) -> np.ndarray:
    """From (models, images) to (models, weightings)."""
    return weighted([np.bincount(truth.groups, each)[None] for each in values], weights)[:, 0]


def _of_patients(
    names: Collection[str], truth: Truth, probabilities: np.ndarray, weights: np.ndarray, _: float
) -> Scores:
    if truth.patients is None or not any(name.startswith(PATIENT) for name in names):
        return {}
    diagnoses, values = truth.diagnoses, {}
    patients = weighted([diagnoses.sizes], weights)[0]
    if _RECOGNITION in names:
        right = probabilities.argmax(2) == truth.labels
        shares = truth.patient_means(right[:, :, None])[:, :, 0]
        values[_RECOGNITION] = _summed(shares, diagnoses, weights) / patients.sum(0)
    # Where every patient has the disease, always saying so would score 1.
    defined = (patients[truth.present] > 0).all(0)
    plain = [name.removeprefix(PATIENT) for name in names if name.startswith(PATIENT) and name not in values]
    if plain and defined.any():
        for name, value in measure(plain, diagnoses, truth.patient_means(probabilities), weights).items():
            values[PATIENT + name] = np.where(defined, value, np.nan)
    return values
