"""One model's scores within each value of a column of the labels."""

import itertools
from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa

from farm.analysis.details import estimates, flat
from farm.analysis.evidence import Evidence

MOST_NUMBERS = 10  # a column of numbers with more values than this is cut at its quartiles
_IDS = ("patient", "group")


def subgroups(evidence: Evidence, trial_id: str, column: str, metric: str) -> pa.Table:
    """`value`, `images`, `groups`, and the main metrics with their intervals."""
    probabilities = evidence.read([trial_id])[0]
    names = list(dict.fromkeys([metric, "auc", "accuracy", "sensitivity", "specificity"]))
    rows = []
    for value, members in _members(evidence.samples[column].to_pylist(), cut=column not in _IDS).items():
        truth = evidence.truth.take(np.array(members))
        scores = flat(*estimates(truth, probabilities[members], evidence.settings, names), names)
        rows.append({"value": value, "images": len(members), "groups": len(truth.whole), **scores})
    types = {"value": pa.string(), "images": pa.int64(), "groups": pa.int64()}
    return pa.Table.from_pylist(rows, pa.schema(types | dict.fromkeys(flat({}, {}, names), pa.float64())))


def _members(values: list[Any], *, cut: bool) -> dict[str | None, list[int]]:
    """The rows that have each value, in order, and last those that have none."""
    rows = defaultdict(list)
    for row, value in enumerate(values):
        rows[None if value is None or value == "" or value != value else str(value)].append(row)
    missing = {None: rows.pop(None)} if None in rows else {}
    try:
        numbers = {name: float(str(name)) for name in rows}
    except ValueError:
        return {name: rows[name] for name in sorted(rows, key=str)} | missing
    ordered = sorted(rows, key=numbers.__getitem__)
    if len(rows) <= MOST_NUMBERS or not cut:
        return {name: rows[name] for name in ordered} | missing
    cuts = np.quantile([numbers[name] for name in rows for _ in rows[name]], [0.25, 0.5, 0.75])
    quarters = [
        list(names) for _, names in itertools.groupby(ordered, lambda name: cuts.searchsorted(numbers[name]))
    ]
    return {
        f"{names[0]} to {names[-1]}": [row for name in names for row in rows[name]] for names in quarters
    } | missing
