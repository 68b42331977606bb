"""A trial as Tune runs it, on an actor that lives on for the next."""

import math
import time
import traceback
from collections.abc import Iterator
from typing import Any

import numpy as np
import ray
from ray import tune

from farm.analysis.metrics import score
from farm.errors import FarmError
from farm.search.depot import RemoteSupplies
from farm.store.schema import TRAINING_METRICS, Row
from farm.training.steps import trial_steps
from farm.training.task import Task
from farm.training.trial import Step, Trial


class TrialActor(tune.Trainable):
    def setup(self, config: dict[str, Any], task: Task, supplies: RemoteSupplies) -> None:  # type: ignore[override]
        self.task, self.supplies = task, supplies
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        trial = new_config["trial"]
        self.reports = self._reports(
            trial, self.supplies.of(trial.id), new_config["metric"], new_config["share"]
        )
        return True

    def step(self) -> dict[str, Any]:
        return next(self.reports)

    def _reports(
        self, trial: Trial, supplies: RemoteSupplies, metric: str, share: bool
    ) -> Iterator[dict[str, Any]]:
        task = self.task
        pooled = np.zeros((len(task.labels), len(task.classes)), np.float32)
        began = time.perf_counter()
        try:
            for step in trial_steps(trial, task, supplies, share=share):
                row = curve_row(step, task, metric) | {"seconds": time.perf_counter() - began}
                report: dict[str, Any] = {"curve": [row]}  # in a list, or Tune would flatten it
                if step.final is not None:
                    pooled[task.split(step.fold)[1]] = step.final
                    if step.fold == task.folds - 1:
                        report |= {"done": True, "outcome": ray.put((pooled[task.scored], step.costs))}
                yield report
                began = time.perf_counter()
        # Tune would end the actor of a trial that raises, and the next trial would pay for a new one.
        except Exception as error:
            supplies.release()
            yield {"done": True, "error": reason(error), "traceback": traceback.format_exc()}


def curve_row(step: Step, task: Task, metric: str) -> Row:
    if not all(np.isfinite(each).all() for each in (step.held_out, step.final) if each is not None):
        raise FarmError(f"the probabilities on fold {step.fold} are NaN.")
    held = task.split(step.fold)[1]
    labels = task.labels[held]
    row: Row = {"fold": step.fold, "epoch": step.epoch}
    row |= score(labels, step.held_out.astype(np.float32), task.positive, task.patients_of(held))
    if math.isnan(row[metric]):
        absent = sorted(set(task.classes) - {task.classes[label] for label in labels})
        raise FarmError(
            f"{metric} is undefined on fold {step.fold}, which holds no {' or '.join(absent)} image."
        )
    if step.trained:
        seen = score(*step.trained, task.positive)
        row |= {f"train_{name}": seen[name] for name in TRAINING_METRICS}
    return row


def reason(error: BaseException) -> str:
    error = getattr(error, "cause", None) or error  # Ray wraps the errors of other processes
    text = " ".join(str(error).split())[:1000]
    return text if isinstance(error, FarmError) else f"{type(error).__name__}: {text}"
