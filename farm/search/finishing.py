"""Refitting a row of the leaderboard as a final model, and scoring it on the sealed test."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from farm.data.split import SEALED, TRAIN_ONLY
from farm.garbage import collect_rarely
from farm.models.catalog import as_safetensors
from farm.search.candidates import Resolver
from farm.search.workers import Workers
from farm.store import models
from farm.store.folder import RunFolder
from farm.training.task import Task
from farm.training.trial import Trial


@dataclass(frozen=True)
class Finisher:
    folder: RunFolder
    task: Task
    resolver: Resolver
    workers: Workers

    def final_model(self, trial_id: str) -> Path:
        """The model of a leaderboard row, refitted on all unsealed images unless the run has it."""
        path = models.model_path(self.folder, trial_id)
        if not models.has_model(self.folder, trial_id):
            self._save(trial_id, self.task, path)
        return path

    def refit_on_everything(self, trial_id: str, path: Path) -> None:
        """Save a model that has trained on the sealed images too. `path` must lie outside the run."""
        task, names = self.task, self.folder.table("samples", ["label"])["label"].to_pylist()
        labels = np.array([task.classes.index(name) for name in names])
        unsealed = replace(task, labels=labels, fold=np.where(task.fold == SEALED, TRAIN_ONLY, task.fold))
        self._save(trial_id, unsealed, path)

    def _save(self, trial_id: str, task: Task, path: Path) -> None:
        weights = self._members(trial_id)
        trials = self._trials(list(weights))
        files = self.workers.each("Refitting the final model", _refit, task, [(trial,) for trial in trials])
        dataset, cache = self.workers.local.dataset, self.workers.local.cache
        manifest = {
            "trial_id": trial_id,
            "classes": dataset.classes,
            "positive": dataset.positive,
            "decoding": asdict(dataset.decoding),
            "leaks": task.leaks,
            "channels": dataset.channels,
            "any_grey": bool((dataset.images.index["channels"] == 1).any()),
            "any_deep": bool(len(dataset.images.deep)),
            "trained_on": len(task.labels) - len(task.sealed),
            "looks_before": models.looks_taken(self.folder),
            "members": [
                {"trial_id": trial.id, "weight": weights[trial.id], **trial.to_json()} for trial in trials
            ],
        }
        backbones = {
            trial.weights.digest: as_safetensors(trial.weights, cache) for trial in trials if trial.weights
        }
        models.write_model(path, manifest, dict(zip(weights, files, strict=True)), backbones)

    def look(self, trial_id: str) -> int:
        """Score the saved final model of a row on the sealed test. Returns the number of this look."""
        path = self.final_model(trial_id)
        members, jobs = models.read_manifest(path)["members"], []
        for member in members:
            trial = Trial.from_json(member, models.backbone_path(path, member["weights"]).absolute())
            jobs.append((trial, models.read_member(path, member["trial_id"])))
        answers = self.workers.each("Scoring the sealed test", _predict_sealed, self.task, jobs)
        probabilities = np.average(answers, 0, [member["weight"] for member in members]).astype(np.float32)
        return models.add_look(self.folder, trial_id, self.task.sealed, probabilities)

    def _members(self, trial_id: str) -> dict[str, float]:
        board = self.folder.table("leaderboard", ["trial_id", "members"]).to_pydict()
        members = board["members"][board["trial_id"].index(trial_id)]
        return json.loads(members) if members else {trial_id: 1.0}

    def _trials(self, trial_ids: list[str]) -> list[Trial]:
        table = self.folder.table("trials")
        stored = table["trial_id"].to_pylist()
        return [
            self.resolver.stored(row, self.folder.facts["weights_files"])
            for row in table.take([stored.index(each) for each in trial_ids]).to_pylist()
        ]


def _refit(*arguments: Any) -> Any:
    collect_rarely()
    from farm.training.final import refit  # only workers import scikit-learn and torch

    return refit(*arguments)


def _predict_sealed(*arguments: Any) -> Any:
    from farm.training.final import predict_sealed

    return predict_sealed(*arguments)
