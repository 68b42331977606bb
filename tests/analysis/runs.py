"""A small run with every kind of row, shared by the tests of the analysis and of its commands."""

import itertools

import numpy as np
import pyarrow as pa

from benchmarks.statistics_runs import make_record, make_run, make_samples, predict, store
from farm.analysis.publish import publish
from farm.store.schema import PRUNED, TEST_PREDICTIONS, predictions_table
from farm.store.writer import write_parquet

ENSEMBLES = {
    "blend": {"method": "greedy", "size": 4},
    "top3": {"method": "top", "size": 3},
    "picked": {"method": "mean", "members": [{"optimizer": "adam", "backbone": "small"}]},
}


def grid_run(path, *, samples=None, pruned=(), final=True, columns=None, **facts):
    """Twelve trials, t000 to t011, over backbone, lr and optimizer. Nadam, the odd ones, is far better."""
    samples = samples or make_samples(150, classes=3, size=2, sealed=30)
    folder, task = make_run(path, samples, **{"statistics": {"resamples": 200}} | facts)
    random, records = np.random.default_rng(0), []
    grid = itertools.product(("small", "large"), (0.1, 0.01, 0.001), ("adam", "nadam"))
    for number, (backbone, lr, optimizer) in enumerate(grid):
        config = {"backbone": backbone, "lr": lr, "optimizer": optimizer, "image_size": 224 + number // 6}
        probabilities = predict(random, task.labels[task.scored], len(task.classes), 0.8 + number % 2 * 0.6)
        own = {"weights": backbone, "training_seconds": 1.0, "extraction_seconds": 10.0}
        own |= {"parameters": 100, "latency_ms": 2.0 + number // 6} | (columns or {})
        if number in pruned:
            probabilities, own = None, own | {"status": PRUNED}
        records.append(make_record(task, f"t{number:03}", config, probabilities, **own))
    store(folder, records)
    publish(folder, final=final)
    return folder


def pooled(folder, trial_id):
    """A row's held-out images with their `probabilities`, read as anyone would: with pandas alone."""
    import pandas as pd

    predictions = pd.read_parquet(folder.path / "predictions").query("trial_id == @trial_id")
    images = predictions.merge(pd.read_parquet(folder.path / "samples.parquet")).sort_values("sample_id")
    return images.reset_index(drop=True)


def auc(images):
    from sklearn.metrics import roc_auc_score

    return roc_auc_score(images.label, np.stack(images.probabilities), multi_class="ovr")


def add_look(folder, trial_id, skill):
    """Returns the labels and the probabilities that it stored."""
    sealed = folder.table("samples").to_pandas().query("fold != fold")[::-1]
    labels = np.searchsorted(folder.facts["classes"], sealed.label)
    probabilities = predict(np.random.default_rng(1), labels, 3, skill)
    rows = predictions_table(trial_id, sealed.sample_id.to_numpy(), probabilities)
    before = folder.table("test_predictions")
    rows = rows.append_column("look", pa.repeat(len(before) // len(rows) + 1, len(rows))).cast(
        TEST_PREDICTIONS
    )
    write_parquet(
        folder.path / "test_predictions.parquet", pa.concat_tables([before.cast(TEST_PREDICTIONS), rows])
    )
    return labels, probabilities
