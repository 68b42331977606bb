"""The ranking of a run's complete trials and ensembles."""

import json
import math
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from farm.analysis.assessment import Assessment
from farm.analysis.configurations import BESIDE_CONFIG, describe, typed, varied
from farm.analysis.costs import ensemble_costs, pareto_front
from farm.analysis.ensembles import MODEL
from farm.analysis.evidence import Evidence, headline_metrics
from farm.store.schema import COMPLETE, COSTS, Row


def rank(evidence: Evidence, trials: Sequence[Row], assessment: Assessment) -> pa.Table:
    """Best first. Among equal scores, trials come in the order of their ids, and then ensembles.

    What `assessment` lacks is taken from the trials' own rows, or is null.
    """
    metric, paths = evidence.metric, varied(trials)
    complete = {trial["trial_id"]: trial for trial in trials if trial["status"] == COMPLETE}
    rows: list[Row] = [
        trial | {"configuration": describe(trial, paths[trial["model"]])} for trial in complete.values()
    ]
    rows += [
        {
            "trial_id": ensemble.trial_id,
            "search": ensemble.name,
            "model": MODEL,
            "configuration": ensemble.description,
            "config": {},
            "members": json.dumps(ensemble.members),
            **ensemble_costs([complete[member] for member in ensemble.members]),
        }
        for ensemble in assessment.ensembles
    ]

    def column(name: str) -> list[Any]:
        given = assessment.columns.get(name)
        values = [row.get(name) for row in rows] if given is None else given.tolist()
        return [None if isinstance(value, float) and math.isnan(value) else value for value in values]

    def columns(types: dict[str, pa.DataType]) -> dict[str, pa.Array]:
        return {name: pa.array(column(name), kind) for name, kind in types.items()}

    parameters = sorted({path for row in rows for path in row["config"]})
    statistics = [
        f"{name}_{part}"
        for name in headline_metrics(metric)
        for part in ("low", "high", "fold_mean", "fold_std")
    ]
    table = pa.table(
        {
            **columns(dict.fromkeys(("trial_id", "search", "model", "configuration"), pa.string())),
            **{path: typed([row["config"].get(path) for row in rows]) for path in parameters},
            **columns(BESIDE_CONFIG | dict.fromkeys([*evidence.reported, *statistics], pa.float64())),
            **columns(
                {"tied_with_best": pa.bool_(), "one_class": pa.bool_(), "seconds": pa.float64()} | COSTS
            ),
            "leaky": pa.repeat(bool(evidence.folder.facts.get("leaks")), len(rows)),
            "pareto": pa.array(pareto_front(column(metric), column("latency_ms")), pa.bool_()),
            **columns({"members": pa.string()}),
        },
        metadata={"parameters": json.dumps([*parameters, *BESIDE_CONFIG])},
    ).sort_by([(metric, "descending")])
    return table.add_column(0, "rank", pa.array(range(1, len(table) + 1), pa.int64()))
