"""One row of the leaderboard, examined through its held-out predictions."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from farm.analysis import details
from farm.analysis.configurations import describe
from farm.analysis.truth import tally
from farm.reporting import tables
from farm.reporting.answer import name_of
from farm.reporting.figures import predictions
from farm.reporting.figures.svg import Figure
from farm.reporting.results import Results
from farm.store.schema import Row

MISTAKES_SHOWN = 12


@dataclass(frozen=True)
class Mistake:
    sample: int  # its row of `samples.parquet`
    path: str
    label: str
    predicted: str
    probability: float
    copies_disagree: bool  # a copy of it has the predicted label
    image: str | None = None


@dataclass(frozen=True)
class Subject:
    row: Row
    name: str
    settings: str  # all of them, where `name` has only those that the run varies
    figures: list[Figure]
    by_fold: tables.Table | None
    tables: list[tables.Table]
    wrong: int
    mistakes: list[Mistake]


def examine(results: Results, row: Row, *, images: bool, data: Path | None) -> Subject:
    folder, trial_id, classes = results.folder, row["trial_id"], results.classes
    sample_ids, labels, probabilities = details.held_out(folder, trial_id)
    answers = probabilities.argmax(1)
    by_class = details.per_class(folder, trial_id).to_pylist()
    positive = classes.index(results.facts["positive"]) if results.facts["positive"] else None
    figures = [
        *predictions.curves(labels, probabilities, by_class, positive),
        predictions.calibration(labels, probabilities, positive, row),
        predictions.confusion_matrix(tally(labels, len(classes), answers, len(classes)), classes),
    ]
    by_fold = tables.per_fold(results, trial_id) if results.folds > 1 else None
    small = [tables.per_class(results, by_class), tables.members(results, row)]
    wrong = np.flatnonzero(answers != labels)
    worst = wrong[np.argsort(-probabilities[wrong].max(1), kind="stable")[:MISTAKES_SHOWN]]
    mistakes = _mistakes(results, sample_ids[worst].tolist(), probabilities[worst])
    if images:
        from farm.reporting.thumbnails import thumbnails

        urls = thumbnails(results, [mistake.sample for mistake in mistakes], data)
        mistakes = [replace(mistake, image=url) for mistake, url in zip(mistakes, urls, strict=True)]
    return Subject(row, name_of(row), _settings(results, row), figures, by_fold, small, len(wrong), mistakes)


def _settings(results: Results, row: Row) -> str:
    for trial in results.trials:
        if trial.id == row["trial_id"]:
            return describe(row | {"config": trial.config}, [*trial.config, "epochs", "seed"])
    return ""


def _mistakes(results: Results, sample_ids: list[int], probabilities: np.ndarray) -> list[Mistake]:
    samples = results.samples
    rows = {sample_id: row for row, sample_id in enumerate(samples["sample_id"])}
    labels_in = defaultdict(set)
    # A patient's images may well differ in class. Copies of one image may not.
    if results.facts["grouping"].startswith("copies grouped"):
        for group, label in zip(samples["group"], samples["label"], strict=True):
            labels_in[group].add(label)
    mistakes = []
    for sample_id, own in zip(sample_ids, probabilities, strict=True):
        row, predicted = rows[sample_id], results.classes[own.argmax()]
        disagree = predicted in labels_in[samples["group"][row]]
        mistakes.append(
            Mistake(row, samples["path"][row], samples["label"][row], predicted, float(own.max()), disagree)
        )
    return mistakes
