"""The ranking of a run's complete trials."""

import json
from typing import Any

import pyarrow as pa

from farm.spec.metrics import METRICS
from farm.store.folder import RunFolder
from farm.store.schema import COMPLETE


def build_leaderboard(folder: RunFolder) -> pa.Table:
    """A row for each complete trial, best first. Equal scores are ordered by trial id."""
    import pyarrow.compute as pc

    trials = folder.table("trials").filter(pc.field("status") == COMPLETE)
    trials = trials.sort_by([(folder.facts["metric"], "descending"), ("trial_id", "ascending")])
    configs = [json.loads(config) for config in trials["config"].to_pylist()]
    paths = sorted({path for config in configs for path in config})
    return pa.table(
        {
            "rank": pa.array(range(1, len(trials) + 1), pa.int64()),
            **{name: trials[name] for name in ("trial_id", "search", "model")},
            **{path: _typed([config.get(path) for config in configs]) for path in paths},
            **{name: trials[name] for name in ("epochs", "seed", "dtype", *METRICS, "one_class", "seconds")},
        },
        metadata={"parameters": json.dumps([*paths, "epochs", "seed", "dtype"])},
    )


def _typed(values: list[Any]) -> pa.Array:
    """Numbers stay numbers beside `none`, which becomes null. Any other mix of types becomes text."""
    if any(isinstance(value, int | float) for value in values):
        values = [None if value == "none" else value for value in values]
    if any(value == [] for value in values) and not any(values):
        return pa.array(values, pa.list_(pa.int64()))
    try:
        return pa.array(values)
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        return pa.array(
            [value if value is None or isinstance(value, str) else json.dumps(value) for value in values]
        )
