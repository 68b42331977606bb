"""A trial as Tune runs it, on an actor that lives on for the next."""

import errno
import faulthandler
import math
import os
import re
import sys
import time
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import ray
from ray import tune

from farm.analysis.metrics import score
from farm.errors import FarmError, reason
from farm.garbage import collect_rarely
from farm.search.depot import RemoteSupplies
from farm.store.checkpoints import Checkpoint
from farm.store.schema import TRAINING_METRICS, Row
from farm.training.steps import trial_steps
from farm.training.task import Task
from farm.training.trial import Course, Step, Trial

STDERR = 2
# Only torch's own allocator raises OutOfMemoryError. CUDA, cuBLAS and cuDNN have their own words.
GPU_FULL = re.compile(r"CUDA (error: )?out of memory|_STATUS_\w*ALLOC(ATION)?_FAILED")


@dataclass(frozen=True)
class Order:
    """A trial, and how to run it. Only the trial decides the result."""

    trial: Trial
    metric: str
    course: Course  # from the very start
    gpu: float
    time_limit: float
    checkpoint_seconds: float
    resumes: bool


class TrialActor(tune.Trainable):
    def setup(self, config: dict[str, Any], task: Task, supplies: RemoteSupplies) -> None:  # type: ignore[override]
        collect_rarely()
        self.task, self.supplies, self.spoilt = task, supplies, False
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.order: Order = new_config["order"]
        self.reports = _reports(self.order, self.task, self.supplies.of(self.order.trial.id))
        return True

    def step(self) -> dict[str, Any]:
        if self.spoilt:
            os._exit(1)  # the trial runs again in a new process
        faulthandler.dump_traceback_later(self.order.time_limit, exit=True, file=STDERR)
        try:
            return next(self.reports)
        # Tune would end the actor of a trial that raises, and the next trial would pay for a new one.
        except Exception as error:
            report = {"done": True, "error": reason(error), "traceback": traceback.format_exc()}
            cause = getattr(error, "cause", None) or error
            report["disk_full"] = isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EDQUOT)
            report["gpu_full"] = bool(GPU_FULL.search(str(cause))) and "torch" in sys.modules
            del cause
        finally:
            faulthandler.cancel_dump_traceback_later()
        self.supplies.of(self.order.trial.id).release()
        self.spoilt = _cuda_is_broken()
        if report["gpu_full"] and not self.spoilt:
            sys.modules["torch"].cuda.empty_cache()  # for the trials that share the GPU
        return report


def _cuda_is_broken() -> bool:
    """After a device-side assert or an illegal access, every later CUDA call of the process fails."""
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        try:
            torch.cuda.synchronize()
        except RuntimeError:
            return True
    return False


def _reports(order: Order, task: Task, supplies: RemoteSupplies) -> Iterator[dict[str, Any]]:
    trial, on_gpu = order.trial, order.gpu > 0
    saved = supplies.checkpoint() if order.resumes else None
    if saved is None or saved.on_gpu != on_gpu:  # the two have different random generators
        blank = np.zeros((len(task.labels), len(task.classes)), np.float32)
        saved = Checkpoint({}, [], blank, b"", on_gpu)
    curve, pooled = list(saved.curve), saved.pooled.copy()
    for row in curve:
        yield {"curve": [row]}  # in a list, or Tune would flatten it
    began = kept = time.perf_counter()
    for step in trial_steps(trial, task, supplies, _course(order, saved)):
        curve.append(curve_row(step, task, order.metric) | {"seconds": time.perf_counter() - began})
        report: dict[str, Any] = {"curve": curve[-1:]}
        if step.final is not None:
            pooled[task.split(step.fold)[1]] = step.final
        if step.final is not None and step.fold == task.folds - 1:
            report |= {"done": True, "outcome": ray.put((pooled[task.scored], step.costs))}
        elif time.perf_counter() - kept >= order.checkpoint_seconds and (
            step.state or step.final is not None
        ):
            point = trial.config | {"seed": trial.seed}
            supplies.save(Checkpoint(point, curve, pooled, step.state() if step.state else b"", on_gpu))
            kept = time.perf_counter()
        yield report
        began = time.perf_counter()


def _course(order: Order, saved: Checkpoint) -> Course:
    if not saved.curve:
        return order.course
    last = saved.curve[-1]
    if not saved.training:
        return replace(order.course, fold=last["fold"] + 1)
    seconds = sum(row["seconds"] for row in saved.curve if row["fold"] == last["fold"])
    return replace(
        order.course, fold=last["fold"], epochs_done=last["epoch"], state=saved.training, seconds=seconds
    )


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
