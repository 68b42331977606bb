"""The tables of a run folder."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from farm.spec.metrics import METRICS

FORMAT_VERSION = 1
COMPLETE, PRUNED, FAILED = "complete", "pruned", "failed"
TRAINING_METRICS = ("loss", "accuracy", "precision", "sensitivity", "f1")
COSTS = {
    "training_seconds": pa.float64(),
    "extraction_seconds": pa.float64(),
    "parameters": pa.int64(),
    "latency_ms": pa.float64(),
}

SCHEMAS = {
    "curves": pa.schema(
        [
            ("trial_id", pa.string()),
            ("fold", pa.int32()),
            ("epoch", pa.float64()),
            ("seconds", pa.float64()),
            *((name, pa.float64()) for name in ("loss", *METRICS)),
            *((f"train_{name}", pa.float64()) for name in TRAINING_METRICS),
        ]
    ),
    "predictions": pa.schema(
        [("trial_id", pa.string()), ("sample_id", pa.int64()), ("probabilities", pa.list_(pa.float32()))]
    ),
    # A trial's row here is its commit, so this table is written last.
    "trials": pa.schema(
        [
            ("trial_id", pa.string()),
            ("search", pa.string()),
            ("status", pa.string()),
            ("error", pa.string()),
            ("config", pa.string()),
            ("seconds", pa.float64()),
            ("model", pa.string()),
            ("epochs", pa.int32()),
            ("seed", pa.int64()),
            ("dtype", pa.string()),
            ("weights", pa.string()),
            ("code", pa.string()),
            ("native_size", pa.bool_()),
            ("scheduler", pa.string()),
            ("steering", pa.string()),
            ("finished", pa.timestamp("ms", "UTC")),
            ("one_class", pa.bool_()),
            *COSTS.items(),
            *((name, pa.float64()) for name in METRICS),
        ]
    ),
}

TEST_PREDICTIONS = SCHEMAS["predictions"].append(pa.field("look", pa.int32()))

Row = dict[str, Any]


@dataclass(frozen=True)
class Record:
    """A finished trial: its row of `trials`, its rows of `curves`, and its predictions if complete."""

    row: Row
    curve: list[Row] = field(default_factory=list)
    sample_ids: np.ndarray | None = None
    probabilities: np.ndarray | None = None  # (len(sample_ids), classes)

    @property
    def trial_id(self) -> str:
        return self.row["trial_id"]


def tables_of(records: Sequence[Record]) -> dict[str, list[pa.Table]]:
    """The pieces to add to each table, in the order of `SCHEMAS`."""
    curves = [row | {"trial_id": each.trial_id} for each in records for row in each.curve]
    return {
        "curves": [pa.Table.from_pylist(curves, SCHEMAS["curves"])],
        "predictions": [
            predictions_table(each.trial_id, each.sample_ids, each.probabilities)
            for each in records
            if each.sample_ids is not None and each.probabilities is not None
        ],
        "trials": [pa.Table.from_pylist([each.row for each in records], SCHEMAS["trials"])],
    }


def predictions_table(trial_id: str, sample_ids: np.ndarray, probabilities: np.ndarray) -> pa.Table:
    count, classes = probabilities.shape
    lists = pa.ListArray.from_arrays(np.arange(count + 1) * classes, probabilities.ravel())
    schema = SCHEMAS["predictions"]
    return pa.table([pa.repeat(trial_id, count), sample_ids, lists], schema.names).cast(schema)
