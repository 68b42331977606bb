"""A run's labels and stored predictions, as arrays."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from farm.analysis.bootstrap import resample
from farm.analysis.metrics import REPORTED, Scores, measure
from farm.analysis.truth import Truth, numbered, numbered_patients
from farm.errors import FarmError, SettingError
from farm.spec.ensembles import StatisticsSpec
from farm.spec.metrics import PATIENT
from farm.store.folder import RunFolder, read_parquet
from farm.store.schema import Row


@dataclass(frozen=True, eq=False)
class Evidence:
    """The held-out images of a run, or its sealed ones, in the order of their ids."""

    folder: RunFolder
    samples: pa.Table
    truth: Truth
    fold: np.ndarray
    settings: StatisticsSpec

    @classmethod
    def of(cls, folder: RunFolder, *, sealed: bool = False) -> Evidence:
        facts = folder.facts
        wanted = pc.field("fold").is_null() if sealed else pc.field("fold") >= 0
        samples = folder.table("samples").filter(wanted).sort_by("sample_id")
        classes = {name: index for index, name in enumerate(facts["classes"])}
        labels = np.array([classes[name] for name in samples["label"].to_pylist()], np.intp)
        fold = np.array([each or 0 for each in samples["fold"].to_pylist()], np.intp)
        # A group lies in one fold, unless the run was told to ignore groups.
        groups = numbered(numbered(samples["group"].to_pylist()) * (fold.max() + 1) + fold)
        patients = None
        if "patient" in samples.column_names:
            patients = numbered_patients(samples["patient"].to_pylist())
        truth = Truth(labels, len(classes), classes.get(facts["positive"]), groups, patients)
        return cls(folder, samples, truth, fold, StatisticsSpec(**facts.get("statistics") or {}))

    @property
    def metric(self) -> str:
        return self.folder.facts["metric"]

    @property
    def reported(self) -> list[str]:
        return reported_metrics(self.truth.patients is not None)

    @cached_property
    def sample_ids(self) -> np.ndarray:
        return np.array(self.samples["sample_id"].to_pylist())

    @property
    def folds(self) -> int:
        return int(self.fold.max()) + 1

    @cached_property
    def in_fold(self) -> np.ndarray:
        """Weights that count one fold each, (groups, folds)."""
        weights = np.zeros((len(self.truth.whole), self.folds))
        weights[self.truth.groups, self.fold] = 1
        return weights

    @cached_property
    def resamples(self) -> np.ndarray:
        """The same for every model, so that differences between models are paired."""
        return resample(len(self.truth.whole), self.settings.resamples, self.settings.seed)

    def measure(self, names: Iterable[str], probabilities: np.ndarray, weights: np.ndarray) -> Scores:
        return measure(list(names), self.truth, probabilities, weights, self.settings.specificity)

    def check_metric(self) -> None:
        """Every fold has images of each class, but it may lack patients of one."""
        if not self.metric.startswith(PATIENT):
            return
        if self.truth.patients is None:
            raise SettingError(("metric",), "the data names no patients. Rank on a metric of images.")
        constant = np.zeros((1, len(self.fold), self.truth.classes))
        if undefined := np.isnan(self.measure([self.metric], constant, self.in_fold)[self.metric]).sum():
            raise SettingError(
                ("metric",),
                f"{self.metric} is undefined on {undefined} of {self.folds} folds, which lack patients of "
                "some class: a patient with any positive image is positive. Use patient_recognition_rate, "
                "or a metric of images.",
            )

    def read(self, trial_ids: Sequence[str], out: np.ndarray | None = None) -> np.ndarray:
        """Stored probabilities, (trials, images, classes), read one part at a time."""
        return self.arrange(map(read_parquet, self.folder.files("predictions")), trial_ids, out)

    def arrange(
        self, tables: Iterable[pa.Table], trial_ids: Sequence[str], out: np.ndarray | None = None
    ) -> np.ndarray:
        """From rows in the schema of `predictions` to (trials, images, classes)."""
        shape = (len(trial_ids), len(self.fold), self.truth.classes)
        out = np.empty(shape, np.float32) if out is None else out
        out.fill(np.nan)
        place = np.zeros(self.sample_ids.max() + 1, np.intp)
        place[self.sample_ids] = np.arange(len(self.fold))
        wanted = pa.array(trial_ids, pa.string())
        for table in tables:
            trial = pc.index_in(table["trial_id"], wanted)
            table = table.filter(trial.is_valid()) if trial.null_count else table
            values = pc.list_flatten(table["probabilities"]).to_numpy().reshape(-1, shape[2])
            out[trial.drop_null().to_numpy(), place[table["sample_id"].to_numpy()]] = values
        for trial_id, probabilities in zip(trial_ids, out, strict=True):
            if np.isnan(probabilities).any():
                raise FarmError(
                    f"{self.folder.path} has lost predictions of trial {trial_id}. Restore it from a copy."
                )
        return out


def reported_metrics(has_patients: bool) -> list[str]:
    return [name for name in REPORTED if has_patients or not name.startswith(PATIENT)]


def headline_metrics(metric: str) -> list[str]:
    """Those that every row of the leaderboard gives with an interval."""
    return list(dict.fromkeys([metric, "auc", "accuracy"]))


def fold_statistics(values: np.ndarray) -> Scores:
    """The mean and the sample deviation of each row of (models, folds)."""
    deviation = values.std(1, ddof=1) if values.shape[1] > 1 else np.full(len(values), np.nan)
    return {"fold_mean": values.mean(1), "fold_std": deviation}


def read_trials(folder: RunFolder) -> list[Row]:
    """Every trial in the order of its id, with `config` parsed."""
    rows = folder.table("trials").drop_columns("finished").sort_by("trial_id").to_pylist()
    return [row | {"config": json.loads(row["config"])} for row in rows]


def finite(values: dict[str, Any]) -> dict[str, Any]:
    """As JSON can hold them: plain numbers or lists, without those that are undefined."""
    return {name: np.asarray(value).tolist() for name, value in values.items() if np.isfinite(value).all()}
