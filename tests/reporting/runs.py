"""Run folders with simulated trials, written by the store's own writer."""

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa

from farm.analysis.metrics import score
from farm.analysis.publish import publish
from farm.store.folder import RunFolder
from farm.store.schema import (
    COMPLETE,
    FAILED,
    PRUNED,
    TEST_PREDICTIONS,
    TRAINING_METRICS,
    Record,
    predictions_table,
)
from farm.store.writer import Writer, create_run, write_json, write_parquet

HOSTILE = "</script><img src=x onerror=alert(1)>\"'&amp;{{7*7}}]]><!--"
START = datetime(2027, 1, 1, tzinfo=UTC)
ASHA = json.dumps({"grace": 1, "reduction": 2, "metric": "auc"})


@dataclass(frozen=True)
class Sketch:
    """A trial to simulate. `skill` is how far it lifts the true class above unit noise."""

    config: dict = field(default_factory=dict)
    skill: float = 1.5
    status: str = COMPLETE
    search: str = "frozen"
    model: str = "features"
    epochs: int = 3
    error: str = "the loss became NaN."


def frozen(backbone, classifier, skill=1.5, status=COMPLETE, **more):
    return Sketch({"backbone": backbone, "classifier": classifier}, skill, status, **more)


def network(optimizer, skill=1.5, status=COMPLETE, search="tuned"):
    config = {"backbone": "resnet", "classifier": "softmax", "optimizer": optimizer}
    return Sketch(config, skill, status, search, "finetune")


MIXED = (
    frozen("resnet", "logistic", 2.5),
    frozen("resnet", "svm", 2.4),
    frozen("resnet", "knn", 1.0),
    frozen("resnet", "qda", status=FAILED),
    frozen("vgg", "logistic", 1.2),
    frozen("vgg", "svm", 0.5, PRUNED),
    frozen("vgg", "knn", 0.2, PRUNED),
    *(frozen("alexnet", classifier, 0.1, PRUNED) for classifier in ("logistic", "svm", "knn")),
    network("adam", 1.4),
    network("sgd", 0.3, PRUNED),
)


def make_run(
    path,
    sketches=MIXED,
    *,
    classes=("benign", "malignant"),
    images=160,
    folds=3,
    sealed=True,
    looks=1,
    final=True,
    patients=False,
    file_name="scan",
    data=None,
    **facts,
):
    """Images come in groups of two. `facts` replace those of `run.json`."""
    random = np.random.default_rng(0)
    groups = np.arange(images) // 2
    labels = groups % len(classes)
    parts = [*range(folds), *[-1] * (folds == 1), *[None] * sealed]
    fold = [parts[group // len(classes) % len(parts)] for group in groups]
    names = [f"P{group}" for group in groups]
    samples = {
        "sample_id": range(images),
        "path": [f"{classes[label]}/{file_name}{number}.png" for number, label in enumerate(labels)],
        "label": [classes[label] for label in labels],
        "group": names,
        "fold": pa.array(fold, pa.int32()),
    } | ({"patient": names} if patients else {})
    facts = {
        "name": "example",
        "created": START.isoformat(),
        "metric": "auc",
        "classes": list(classes),
        "positive": classes[1] if len(classes) == 2 else None,
        "data_fingerprint": "0" * 32,
        "grouping": "patients and copies grouped" if patients else "copies grouped; patients unknown",
        "data_notes": ["Skipped 7 masks."],
        "split_notes": [],
        "versions": {"python": "3.11.0", "tunefarm": "0.1.0", "ray": "2.61.0", "lightgbm": "4.6.0"},
        "hardware": {"name": "Some CPU", "precision": "fp32", "cpus": 2, "gpus": 0},
    } | facts
    create_run(path, facts, pa.table(samples))
    searches = {sketch.search: {"sampler": "grid"} for sketch in sketches}
    write_json(path / "spec.yaml", {"data": {"path": str(data)} if data else {}, "searches": searches})

    folder = RunFolder(path)
    writer = Writer(folder)
    held = np.array([number for number, part in enumerate(fold) if part is not None and part >= 0])
    truth = _Truth(len(classes), held, labels[held], np.array([fold[number] for number in held]), patients)
    pruning = {sketch.search for sketch in sketches if sketch.status == PRUNED}
    writer.update_facts(steering_folds=min(2, len(set(truth.fold))) if pruning else 0)
    for number, sketch in enumerate(sketches):
        writer.add(truth.simulate(number, sketch, ASHA if sketch.search in pruning else "none", random))
        writer.flush_if_due()
    writer.flush()
    winner = publish(folder, final=final)["winner"]
    if sealed and looks and final and winner:
        test = np.array([number for number, part in enumerate(fold) if part is None])
        table = predictions_table(winner, test, _predict(labels[test], len(classes), 2, random))
        each = [table.append_column("look", pa.repeat(look, len(table))) for look in range(1, looks + 1)]
        write_parquet(path / "test_predictions.parquet", pa.concat_tables(each).cast(TEST_PREDICTIONS))
        publish(folder)
    return folder


def _predict(labels, classes, skill, random):
    odds = np.exp(random.normal(size=(len(labels), classes)) + skill * np.eye(classes)[labels])
    return (odds / odds.sum(1, keepdims=True)).astype(np.float32)


@dataclass(frozen=True)
class _Truth:
    classes: int
    sample_ids: np.ndarray
    labels: np.ndarray
    fold: np.ndarray
    patients: bool

    def score(self, probabilities, rows=slice(None)):
        patients = self.sample_ids[rows] // 2 if self.patients else None
        return score(self.labels[rows], probabilities[rows], 1 if self.classes == 2 else None, patients)

    def simulate(self, number, sketch, scheduler, random):
        row = {
            "trial_id": f"{number:012x}",
            "search": sketch.search,
            "status": sketch.status,
            "config": json.dumps(sketch.config),
            "seconds": 1.0,
            "model": sketch.model,
            "dtype": "fp32",
            "scheduler": scheduler,
            "finished": START + timedelta(seconds=number),
        }
        if sketch.status == FAILED:
            return Record(row | {"error": sketch.error})
        probabilities = _predict(self.labels, self.classes, sketch.skill, random)
        epochs = [None] if sketch.model == "features" else range(1, sketch.epochs + 1)
        curve = []
        for fold in range(1 if sketch.status == PRUNED else self.fold.max() + 1):
            scores = self.score(probabilities, self.fold == fold)
            for epoch in epochs[:1] if sketch.status == PRUNED else epochs:
                step = {name: value * (epoch or 1) / (epochs[-1] or 1) for name, value in scores.items()}
                trained = {f"train_{name}": step[name] * 0.9 for name in TRAINING_METRICS if epoch}
                curve.append({"fold": fold, "epoch": epoch, "seconds": 0.1} | step | trained)
        if sketch.status == PRUNED:
            return Record(row, curve)
        costs = {
            "training_seconds": random.uniform(0.1, 9),
            "extraction_seconds": random.uniform(5, 50) if sketch.model == "features" else None,
            "parameters": int(random.uniform(2e6, 9e7)),
            "latency_ms": 10 * sketch.skill**2 + 1,
        }
        row |= self.score(probabilities) | costs | {"one_class": False}
        return Record(row, curve, self.sample_ids, probabilities)
