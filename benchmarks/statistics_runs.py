"""Run folders of simulated predictions, for the benchmarks and tests of the statistics."""

import json
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from farm.analysis.metrics import score
from farm.spec.metrics import METRICS
from farm.store.folder import RunFolder
from farm.store.schema import COMPLETE, Record
from farm.store.writer import Writer, create_run
from farm.training.task import Task

CLASSES = ("benign", "malignant", "normal")


def make_samples(
    groups: int, *, classes: int = 2, size: int = 1, folds: int = 5, sealed: int = 0, patients: bool = False
) -> pa.Table:
    """Groups of `size` images of one class, dealt evenly to the folds. `sealed` more are the test."""
    group = np.repeat(np.arange(groups + sealed), size)
    names = [f"g{number}" for number in group]
    return pa.table(
        {
            "sample_id": np.arange(len(group)),
            "path": [f"{number}.png" for number in range(len(group))],
            "label": [CLASSES[number % classes] for number in group],
            "group": names,
            "fold": pa.array(group // classes % folds, pa.int32(), mask=group >= groups),
            **({"patient": names} if patients else {}),
        }
    )


def make_run(path: Path, samples: pa.Table, **facts: Any) -> tuple[RunFolder, Task]:
    classes = tuple(sorted(set(samples["label"].to_pylist())))
    defaults = {
        "name": path.name,
        "metric": "auc",
        "classes": classes,
        "positive": classes[1] if len(classes) == 2 else None,
        "data_fingerprint": "simulated",
        "grouping": "patients and copies grouped",
    }
    create_run(path, defaults | facts, samples)
    folder = RunFolder(path)
    return folder, Task.of(samples, classes, folder.facts["positive"])


def softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(-1, keepdims=True))
    return (odds / odds.sum(-1, keepdims=True)).astype(np.float32)


def predict(random: np.random.Generator, labels: Sequence[int], classes: int, skill: float) -> np.ndarray:
    """Probabilities from noisy logits, in which the true class is `skill` deviations ahead."""
    return softmax(skill * np.eye(classes)[labels] + random.normal(size=(len(labels), classes)))


def make_record(
    task: Task, trial_id: str, config: dict[str, Any], probabilities: np.ndarray | None, **columns: Any
) -> Record:
    row = {
        "trial_id": trial_id,
        "search": "frozen",
        "status": COMPLETE,
        "config": json.dumps(config),
        "seconds": 1.0,
        "model": "features",
        "seed": 0,
        "dtype": "fp32",
        "native_size": True,
        "scheduler": "none",
        "finished": datetime.now(UTC),
    }
    if probabilities is not None:
        scores = score(task.labels[task.scored], probabilities, task.positive, task.patients_of(task.scored))
        row |= {name: scores[name] for name in METRICS}
    return Record(row | columns, [], task.scored, probabilities)


def store(folder: RunFolder, records: Iterable[Record]) -> None:
    writer = Writer(folder)
    for number, record in enumerate(records, 1):
        writer.add(record)
        if number % 200 == 0:
            writer.flush()
    writer.flush()
