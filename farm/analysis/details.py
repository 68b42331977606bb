"""One row of the leaderboard, looked at closely."""

import json
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from farm.analysis.bootstrap import interval, resample
from farm.analysis.evidence import Evidence, finite, fold_statistics, reported_metrics
from farm.analysis.metrics import ERRORS, measure
from farm.analysis.truth import Truth, tally
from farm.errors import FarmError, unknown
from farm.spec.ensembles import StatisticsSpec
from farm.store.folder import RunFolder
from farm.store.schema import COMPLETE

PER_CLASS = (
    "sensitivity",
    "specificity",
    "precision",
    "f1",
    "auc",
    "auc_pr",
    "one_vs_rest_accuracy",
    "sensitivity_at_specificity",
)


def find_row(folder: RunFolder, name: str | int | None = None) -> str:
    """The id of a leaderboard row, given its id or the start of it, its rank, or an ensemble's name.

    By default it is the winner's.
    """
    board = folder.table("leaderboard", ["trial_id", "search", "members"]).to_pydict()
    ids, text = board["trial_id"], "1" if name is None else str(name)
    if not ids:
        raise FarmError(f"{folder.path} has no complete trial yet. Run the sweep first.")
    ensembles = {search: id for id, search, members in zip(*board.values(), strict=True) if members}
    if text in ensembles:
        return ensembles[text]
    if text.isdecimal() and not text.startswith("0") and int(text) <= len(ids):
        return ids[int(text) - 1]
    found = [id for id in ids if id.startswith(text)] if len(text) >= 4 else []
    if len(found) == 1:
        return found[0]
    if found:
        raise FarmError(f"{len(found)} trials have ids that start with {text!r}. Give more of the id.")
    trials = folder.table("trials", ["trial_id", "status"]).to_pydict()
    status = dict(zip(*trials.values(), strict=True)).get(text)
    if status == COMPLETE:
        return text
    problem = f"trial {text} has no score: its status is {status}." if status else unknown("trial", text, [])
    raise FarmError(f"{problem} Give an id from 'farm leaderboard', or a rank from 1 to {len(ids):,}.")


def held_out(folder: RunFolder, trial_id: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sample ids, class indices, and probabilities (images, classes) of the pooled held-out images."""
    evidence = Evidence.of(folder)
    return evidence.sample_ids, evidence.truth.labels, evidence.read([trial_id])[0]


def confusion(folder: RunFolder, trial_id: str) -> np.ndarray:
    """Counts of images, with a row for each true class and a column for each answer."""
    _, labels, probabilities = held_out(folder, trial_id)
    classes = probabilities.shape[1]
    return tally(labels, classes, probabilities.argmax(1), classes)


def confusion_table(folder: RunFolder, trial_id: str) -> pa.Table:
    """`confusion`, with the classes' names."""
    return named_confusion(confusion(folder, trial_id), folder.facts["classes"])


def named_confusion(counts: np.ndarray, classes: Sequence[str]) -> pa.Table:
    corner = "true class" + "_" * ("true class" in classes)
    return pa.table([list(classes), *counts.T], [corner, *classes])


def scores(folder: RunFolder, trial_id: str) -> pa.Table:
    """A row for each metric: `score` with its interval, and its mean and deviation over the folds."""
    evidence = Evidence.of(folder)
    probabilities = evidence.read([trial_id])
    pooled, intervals = estimates(evidence.truth, probabilities[0], evidence.settings)
    rows = []
    for name, values in evidence.measure(pooled, probabilities, evidence.in_fold).items():
        low, high = intervals.get(name, (None, None))
        over_folds = {part: value[0] for part, value in fold_statistics(values).items()}
        rows.append(
            {"metric": name, "score": pooled[name], "score_low": low, "score_high": high} | finite(over_folds)
        )
    numbers = ("score", "score_low", "score_high", "fold_mean", "fold_std")
    return pa.Table.from_pylist(
        rows, pa.schema({"metric": pa.string()} | dict.fromkeys(numbers, pa.float64()))
    )


def configuration(folder: RunFolder, trial_id: str) -> str:
    return _column(folder, "configuration").get(trial_id, "")


def members(folder: RunFolder, trial_id: str) -> pa.Table:
    """An ensemble's `trial_id`, `weight` and `configuration` for each member. A trial has none."""
    weights = json.loads(_column(folder, "members").get(trial_id) or "{}")
    described = _column(folder, "configuration")
    ids = sorted(weights, key=weights.get, reverse=True)
    columns = [ids, [weights[each] for each in ids], [described[each] for each in ids]]
    return pa.table(
        columns,
        schema=pa.schema({"trial_id": pa.string(), "weight": pa.float64(), "configuration": pa.string()}),
    )


def _column(folder: RunFolder, name: str) -> dict[str, str]:
    return dict(zip(*folder.table("leaderboard", ["trial_id", name]).to_pydict().values(), strict=True))


def per_class(folder: RunFolder, trial_id: str) -> pa.Table:
    """`class`, `images`, and each of `PER_CLASS` for that class against the rest, with intervals."""
    evidence = Evidence.of(folder)
    return class_table(
        evidence.truth, evidence.read([trial_id])[0], evidence.settings, folder.facts["classes"]
    )


def class_table(
    truth: Truth, probabilities: np.ndarray, settings: StatisticsSpec, classes: Sequence[str]
) -> pa.Table:
    rows = []
    for index in truth.present:
        found = estimates(replace(truth, positive=index), probabilities, settings, PER_CLASS)
        images = int(truth.sizes[index].sum())
        rows.append({"class": classes[index], "images": images, **flat(*found, PER_CLASS)})
    return pa.Table.from_pylist(rows)


def per_fold(folder: RunFolder, trial_id: str) -> pa.Table:
    """`fold`, `images`, and every metric on the images that the fold holds out."""
    evidence = Evidence.of(folder)
    found = evidence.measure(evidence.reported, evidence.read([trial_id]), evidence.in_fold)
    columns = {name: pa.array(values[0], mask=np.isnan(values[0])) for name, values in found.items()}
    return pa.table({"fold": np.arange(evidence.folds), "images": np.bincount(evidence.fold), **columns})


def estimates(
    truth: Truth, probabilities: np.ndarray, settings: StatisticsSpec, names: Sequence[str] = ()
) -> tuple[dict[str, float], dict[str, list[float]]]:
    """The scores of one model, by default all of them, and their intervals. Undefined ones are left out."""
    names = names or reported_metrics(truth.patients is not None)
    weights = resample(len(truth.whole), settings.resamples, settings.seed)
    scores = measure(names, truth, probabilities[None], truth.whole, settings.specificity)
    bounded = [name for name in names if name not in ERRORS]
    resampled = measure(bounded, truth, probabilities[None], weights, settings.specificity)
    return (
        finite({name: value.item() for name, value in scores.items()}),
        finite({name: interval(name, scores[name][0], resampled[name], truth)[0] for name in bounded}),
    )


def flat(
    scores: dict[str, float], intervals: dict[str, list[float]], names: Sequence[str]
) -> dict[str, float | None]:
    """What `estimates` gives, as a row with the leaderboard's names for its columns."""
    row = {name: scores.get(name) for name in names}
    for name in (name for name in names if name not in ERRORS):
        row[f"{name}_low"], row[f"{name}_high"] = intervals.get(name, (None, None))
    return row
