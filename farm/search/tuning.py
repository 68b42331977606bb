"""Running a coordinator's trials through Ray Tune."""

import gc
import itertools
import logging
import tempfile
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from farm.errors import FarmError, reason
from farm.search.coordinator import Coordinator
from farm.search.depot import RemoteSupplies
from farm.search.dispatch import CHECKPOINT_SECONDS, Dispatcher
from farm.search.exploration import Exploration
from farm.search.nodes import Nodes
from farm.search.rungs import Rungs
from farm.search.trainable import Order, TrialActor
from farm.spec.classifiers import SOFTMAX
from farm.spec.space import extremes
from farm.store.schema import Row
from farm.training.trial import Course

WAVE = 3000  # Tune's controller slows as trials pile up, so it is started afresh after this many
START_SECONDS = 30  # a trial that has waited longer is waiting for a node, and not for its actor to start

log = logging.getLogger(__name__)


def run_trials(
    coordinator: Coordinator, supplies: RemoteSupplies, nodes: Nodes, gpu_shares: Mapping[str, float]
) -> None:
    rungs = {each.search.name: Rungs(each, coordinator.history) for each in coordinator.explorations}
    actor = tune.with_parameters(TrialActor, task=coordinator.task, supplies=supplies)
    # Searches that need the same resources share one Tuner, and so its warm actors.
    together = itertools.groupby(coordinator.explorations, lambda each: gpu_shares[each.search.name])
    waiting = len(coordinator.explorations)
    for gpu, group in together:
        explorations = list(group)
        waiting -= len(explorations)
        coordinator.begin_turn(len(explorations), waiting)
        dispatcher = Dispatcher(coordinator, explorations, gpu, lambda: nodes.capacity)
        while dispatcher.busy:
            _run_wave(actor, _Recording(dispatcher, supplies, rungs, nodes))
            gc.collect()  # Tune's trials refer to each other, and would stay for several waves
            if dispatcher.launched and not coordinator.out_of_time:
                raise RuntimeError(
                    "Ray Tune stopped with trials unfinished. See logs/ray.log in the run folder."
                )
        for trial_id in coordinator.flights:
            supplies.of(trial_id).release()
        coordinator.abandon()


def _run_wave(actor: Any, recording: _Recording) -> None:
    with tempfile.TemporaryDirectory(prefix="farm-tune-") as scratch:
        tune.Tuner(
            tune.with_resources(actor, _resources),
            tune_config=tune.TuneConfig(
                search_alg=_Proposals(recording.dispatcher),
                scheduler=_Pruning(recording),
                num_samples=WAVE,
                max_concurrent_trials=WAVE,  # the dispatcher sets the pace, as nodes come and go
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                storage_path=scratch,
                verbose=0,
                stop=_Deadline(recording.coordinator),
                callbacks=[recording],
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()


def _resources(config: dict[str, Any]) -> tune.PlacementGroupFactory:
    return tune.PlacementGroupFactory([{"CPU": 1, "GPU": config["order"].gpu}])


class _Attached:
    """Tune pickles its plug-ins to restore them later. The store does that job, so they pickle as nothing."""

    def __reduce__(self) -> tuple[Any, ...]:
        return object, ()

    def __deepcopy__(self, memo: object) -> Any:
        return self


class _Deadline(_Attached, tune.Stopper):
    def __init__(self, coordinator: Coordinator) -> None:
        self.coordinator = coordinator

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self.coordinator.out_of_time


class _Proposals(_Attached, Searcher):
    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__()
        self.dispatcher = dispatcher
        self.sharing = {each.search.name: _has_siblings(each) for each in dispatcher.explorations}

    def suggest(self, trial_id: str) -> Any:
        launch, coordinator = self.dispatcher.next(), self.dispatcher.coordinator
        if launch is None:
            return None if self.dispatcher.launched else Searcher.FINISHED
        trial, search = launch.flight.trial, launch.flight.exploration.search
        early = tuple(rung for rung in search.asha.rungs if rung < 1) if search.asha else ()
        order = Order(
            trial=trial,
            metric=coordinator.history.metric,
            course=Course(self.sharing[search.name], early, cuda_graph=search.cuda_graph),
            gpu=launch.gpu,
            time_limit=search.time_limit,
            checkpoint_seconds=CHECKPOINT_SECONDS,
            resumes=coordinator.checkpoints.has(trial.id),
        )
        return {"order": order}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """`_Recording` tells the sampler, because it sees the predictions."""

    def save(self, checkpoint_path: str) -> None:
        """The store is the only state."""


class _Recording(_Attached, tune.Callback):
    """Passes what trials report to the coordinator, and their setbacks to the dispatcher."""

    def __init__(
        self, dispatcher: Dispatcher, supplies: RemoteSupplies, rungs: dict[str, Rungs], nodes: Nodes
    ) -> None:
        self.dispatcher, self.coordinator = dispatcher, dispatcher.coordinator
        self.supplies, self.rungs, self.nodes = supplies, rungs, nodes
        self._disk_full = ""

    def note_step(self, trial: Any, row: Row) -> bool:
        """Add a step to the trial's curve and its search's rungs. Returns whether ASHA stops it."""
        flight = self.dispatcher.hear(_id(trial))
        flight.curve.append(row)
        return self.rungs[flight.exploration.search.name].stops(flight)

    def on_trial_start(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self.dispatcher.hear(_id(trial))

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: dict[str, Any], **info: Any
    ) -> None:
        if "outcome" in result:
            self.note_step(trial, result["curve"][0])  # Tune does not show a scheduler the last step
            # Tune keeps each trial's last result, and would pin the predictions in the object store.
            try:
                probabilities, costs = ray.get(result.pop("outcome"))
            except ray.exceptions.ObjectLostError as error:  # they go with the worker that made them
                self.dispatcher.died(_id(trial), reason(error))
            else:
                self._finish(trial, probabilities=probabilities.copy(), costs=costs)
        elif result.get("disk_full"):
            self._disk_full = result["error"]  # Tune would wrap an error that is raised here
        elif result.get("gpu_full"):
            self.dispatcher.out_of_gpu_memory(_id(trial), result["error"])
        elif result["done"]:
            if "error" in result:
                log.error("Trial %s failed.\n%s", _id(trial), result["traceback"])
            self._finish(trial, error=result.get("error"))

    def on_trial_recover(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        """Tune itself restarts a trial whose node was taken back with notice, as a spot instance is."""
        self.supplies.of(_id(trial)).release()
        self.coordinator.flights[_id(trial)].curve.clear()
        resumes = self.coordinator.checkpoints.has(_id(trial))
        trial.config["order"] = replace(trial.config["order"], resumes=resumes)

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self.supplies.of(_id(trial)).release()
        # `trial.get_error()` reads a copy that Tune makes only when it saves its state.
        cause = Path(trial.error_file).read_text(errors="replace").partition("\n")[2]
        self.dispatcher.died(_id(trial), " ".join(cause.split())[:1000])

    def on_step_end(self, iteration: int, trials: Any, **info: Any) -> None:
        if self._disk_full:
            raise FarmError(
                f"A disk is full: {self._disk_full}. Finished trials are kept. Make room for the run folder "
                "and the cache (see farm cache), and run the command again."
            )
        self.coordinator.tick()
        # Trials on frozen features hold no GPU, but wait for one while they extract.
        none_up = self.nodes.gpus and not self.nodes.capacity.slots_up(1)
        self.nodes.expect(self.dispatcher.gpu or int(none_up and self.supplies.extracting()))

    def _finish(self, trial: Any, **outcome: Any) -> None:
        del self.dispatcher.launched[_id(trial)]
        self.coordinator.finish(_id(trial), **outcome)


class _Pruning(_Attached, FIFOScheduler):
    """Lets the ASHA of each trial's own search decide."""

    def __init__(self, recording: _Recording) -> None:
        super().__init__()
        self.recording = recording
        self._waiting: dict[Any, float] = {}  # since when, oldest first

    def on_trial_add(self, tune_controller: Any, trial: Any) -> None:
        self._waiting[trial] = time.monotonic()

    def choose_trial_to_run(self, tune_controller: Any) -> Any:
        """The newest trial gets an actor that has come free, unless the oldest has waited too long.

        Tune would give it to the oldest and end the actor that was starting for that one, so that while
        trials are short no further actor ever lives to run one.
        """
        self._waiting = {trial: since for trial, since in self._waiting.items() if trial.status == "PENDING"}
        overdue = any(time.monotonic() - since > START_SECONDS for since in self._waiting.values())
        return next(iter(self._waiting) if overdue else reversed(self._waiting), None)

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        return self.STOP if self.recording.note_step(trial, result["curve"][0]) else self.CONTINUE


def _id(trial: Any) -> str:
    return trial.config["order"].trial.id


def _has_siblings(exploration: Exploration) -> bool:
    """Whether a network of this search may be wanted under another classifier."""
    return any(name != SOFTMAX for name, _ in extremes(exploration.search.space, "classifier"))
