"""The report's small tables."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from farm.analysis import details
from farm.reporting.answer import estimate, name_of
from farm.reporting.results import Results
from farm.reporting.wording import MISSING, bounded, duration, listed, model_name, score, setting
from farm.store.schema import COMPLETE, FAILED, PRUNED, Row

MOST_ROWS = 50
_KINDS = {"corrected": "Corrected", "test": "Sealed test", "baseline": "Baseline"}


@dataclass(frozen=True)
class Table:
    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    words: int = 1  # how many columns, from the first, hold words and not numbers
    note: str = ""


def every_metric(results: Results) -> Table:
    kinds = [kind for kind in _KINDS if results.summary[kind]]
    rows = [
        [
            results.title_of(metric),
            bounded(row["score"], (row["score_low"], row["score_high"])),
            *(bounded(*estimate(results, kind, metric)) for kind in kinds),
        ]
        for metric, row in (results.scores_of(results.ids[0]) if results.ids else {}).items()
    ]
    note = "Brackets hold 95% intervals. Lower is better for log loss, Brier score and calibration error."
    return Table("", ["Metric", "Held out", *(_KINDS[kind] for kind in kinds)], rows, note=note)


def searches(results: Results) -> Table:
    rows = [
        [
            search.name,
            model_name(search.model),
            search.sampler or MISSING,
            f"{len(search.trials):,}",
            *(f"{search.statuses[status]:,}" for status in (COMPLETE, PRUNED, FAILED)),
            score(max((trial.score for trial in search.trials if trial.score is not None), default=None)),
            duration(sum(trial.seconds for trial in search.trials)),
        ]
        for search in results.searches
    ]
    headers = ["Search", "Model", "Sampler", "Trials", "Complete", "Pruned", "Failed"]
    return Table("", [*headers, f"Best {results.metric_name}", "Summed trial time"], rows, 3)


def tried(results: Results) -> Table:
    rows = [
        [search.name, path, _values(path, values)]
        for search in results.searches
        for path, values in search.varied.items()
    ]
    return Table("", ["Search", "Parameter", "Values tried"], rows, 3)


def _values(path: str, values: list[Any]) -> str:
    if all(isinstance(value, int | float) for value in values):
        values = sorted(values)
        if len(values) > 8:
            return f"{len(values):,} values from {setting(path, values[0])} to {setting(path, values[-1])}"
    return listed((setting(path, value) for value in values), MOST_ROWS)


def failures(results: Results) -> Table:
    causes = Counter((trial.search, trial.error or "") for trial in results.trials if trial.status == FAILED)
    rows = [[*cause, f"{size:,}"] for cause, size in causes.most_common(10)]
    note = f"The commonest 10 of {len(causes):,} causes." * (len(causes) > 10)
    return Table("Failed trials", ["Search", "Cause", "Trials"], rows, 2, note)


def per_class(results: Results, rows: Sequence[Row]) -> Table:
    metrics = ("auc", "sensitivity", "specificity", "precision", "f1")
    cells = [
        [
            row["class"],
            f"{row['images']:,}",
            *(bounded(row[m], (row[f"{m}_low"], row[f"{m}_high"])) for m in metrics),
        ]
        for row in rows
    ]
    note = "Each class against the rest, with 95% intervals."
    return Table("By class", ["Class", "Images", *map(results.title_of, metrics)], cells, note=note)


def per_fold(results: Results, trial_id: str) -> Table:
    rows = details.per_fold(results.folder, trial_id).to_pylist()
    metrics = list(dict.fromkeys([results.metric, "auc", "accuracy", "sensitivity", "specificity"]))
    cells = [[str(row["fold"]), f"{row['images']:,}", *(score(row[m]) for m in metrics)] for row in rows]
    scores = results.scores_of(trial_id)
    for title, column in (("Mean", "fold_mean"), ("Standard deviation", "fold_std")):
        cells.append([title, "", *(score(scores.get(metric, {}).get(column)) for metric in metrics)])
    return Table("By fold", ["Fold", "Images", *map(results.title_of, metrics)], cells)


def members(results: Results, subject: Row) -> Table:
    weights, ranks = json.loads(subject["members"] or "{}"), {id: row for row, id in enumerate(results.ids)}
    heaviest = sorted(weights, key=lambda member: (-weights[member], ranks[member]))[:MOST_ROWS]
    rows = [
        [
            row["configuration"],
            row["search"],
            f"{row['rank']:,}",
            score(row[results.metric]),
            score(weights[member]),
        ]
        for member in heaviest
        for row in [results.row(ranks[member])]
    ]
    note = f"The {MOST_ROWS} heaviest of {len(weights):,} members. " * (len(weights) > MOST_ROWS)
    if results.chooses_members(subject["search"]):
        note += "These were chosen on all folds. Each fold's score is from members chosen without it."
    return Table(
        "Members", ["Configuration", "Search", "Rank", results.metric_title, "Weight"], rows, 2, note
    )


def pareto_front(results: Results) -> Table:
    front = [results.row(index) for index, flag in enumerate(results.column("pareto")) if flag]
    rows = [
        [name_of(row), f"{row['rank']:,}", score(row[results.metric]), f"{row['latency_ms']:,.1f}"]
        for row in front[:10]
    ]
    note = f"The best 10 of {len(front):,}." * (len(front) > 10)
    return Table(
        "The Pareto front for latency", ["Row", "Rank", results.metric_title, "Latency (ms)"], rows, note=note
    )


def split(results: Results) -> Table:
    sizes = Counter(zip(results.samples["label"], results.samples["fold"], strict=True))
    groups = set(zip(results.samples["group"], results.samples["fold"], strict=True))
    titles: dict[int | None, str] = {-1: "Training only"}
    titles |= {fold: f"Fold {fold}" if results.folds > 1 else "Validation" for fold in range(results.folds)}
    titles = {part: title for part, title in (titles | {None: "Sealed test"}).items() if results.sizes[part]}
    counts = [(name, [sizes[name, part] for part in titles]) for name in results.classes]
    counts.append(("All images", [results.sizes[part] for part in titles]))
    rows = [[name, *(f"{size:,}" for size in (*own, sum(own)))] for name, own in counts]
    by_part = Counter(part for _, part in groups)
    rows.append(["Groups", *(f"{by_part[part]:,}" for part in titles), f"{len({g for g, _ in groups}):,}"])
    return Table("", ["Class", *titles.values(), "Total"], rows)
