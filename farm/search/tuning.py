"""Running a coordinator's trials through Ray Tune."""

import itertools
import logging
import tempfile
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import ASHAScheduler, FIFOScheduler
from ray.tune.search import Searcher

from farm.search.coordinator import Coordinator, Flight
from farm.search.depot import RemoteSupplies
from farm.search.exploration import Exploration
from farm.search.history import History, rung_scores
from farm.search.runtime import Capacity
from farm.search.trainable import TrialActor, reason
from farm.spec.classifiers import SOFTMAX
from farm.spec.space import extremes
from farm.store.schema import Row

WAVE = 1000  # Tune's controller slows as trials pile up, so it is started afresh after this many
RETRIES = 2  # of a trial whose process died

log = logging.getLogger(__name__)


def run_trials(coordinator: Coordinator, supplies: RemoteSupplies, capacity: Capacity) -> None:
    rungs = {each.search.name: Rungs(each, coordinator.history) for each in coordinator.explorations}
    recording = _Recording(coordinator, supplies, rungs)
    # Searches that need the same resources share one Tuner, and so its warm actors.
    together = itertools.groupby(coordinator.explorations, lambda each: capacity.request(each.search.network))
    waiting = len(coordinator.explorations)
    for request, group in together:
        explorations = list(group)
        waiting -= len(explorations)
        coordinator.begin_turn(len(explorations), waiting)
        coordinator.slots = capacity.slots(request)
        actor = tune.with_parameters(TrialActor, task=coordinator.task, supplies=supplies)
        while any(each.wanted for each in explorations) and not coordinator.out_of_time:
            with tempfile.TemporaryDirectory(prefix="farm-tune-") as scratch:
                tune.Tuner(
                    tune.with_resources(actor, request),
                    tune_config=tune.TuneConfig(
                        search_alg=_Proposals(coordinator, explorations),
                        scheduler=_Pruning(recording),
                        num_samples=WAVE,
                        max_concurrent_trials=coordinator.slots,
                        reuse_actors=True,
                        trial_dirname_creator=lambda trial: trial.trial_id,
                    ),
                    run_config=tune.RunConfig(
                        storage_path=scratch,
                        verbose=0,
                        stop=_Deadline(coordinator),
                        callbacks=[recording],
                        checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                        failure_config=tune.FailureConfig(max_failures=RETRIES),
                    ),
                ).fit()
            if coordinator.out_of_time:
                for trial_id in coordinator.flights:
                    supplies.of(trial_id).release()
                coordinator.abandon()
            if coordinator.flights:
                raise RuntimeError(
                    "Ray Tune stopped with trials unfinished. See logs/ray.log in the run folder."
                )


class Rungs:
    """One search's ASHA, which starts with the scores of the search's stored trials."""

    def __init__(self, exploration: Exploration, history: History) -> None:
        self.exploration, self.history = exploration, history
        self._asha: ASHAScheduler | None = None

    def stops(self, flight: Flight) -> bool:
        """Whether the trial has just reached a rung, and fallen short there."""
        scores = rung_scores(self.exploration.search, self.history.metric, flight.curve)
        step = len(flight.curve)
        return step in scores and self._report(self._started(), flight.trial.id, step, scores[step])

    def _started(self) -> ASHAScheduler:
        search = self.exploration.search
        if self._asha is None:
            assert search.asha
            self._asha = ASHAScheduler(
                time_attr="step",
                metric="score",
                mode="max",
                max_t=search.asha.last + 1,
                grace_period=search.asha.grace,
                reduction_factor=search.asha.reduction,
                stop_last_trials=False,
            )
            for trial_id, record in self.exploration.known.items():
                for step, score in self.history.lesson(record, search)[1].items():
                    self._report(self._asha, trial_id, step, score)
        return self._asha

    @staticmethod
    def _report(asha: Any, trial_id: str, step: int, score: float) -> bool:
        trial = SimpleNamespace(trial_id=trial_id)
        asha.on_trial_add(None, trial)
        return asha.on_trial_result(None, trial, {"step": step, "score": score}) == ASHAScheduler.STOP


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
    def __init__(self, coordinator: Coordinator, explorations: Sequence[Exploration]) -> None:
        super().__init__()
        self.coordinator, self.explorations = coordinator, explorations
        self.sharing = {each.search.name: _has_siblings(each) for each in explorations}

    def suggest(self, trial_id: str) -> Any:
        flight = self.coordinator.start(self.explorations)
        if flight is None:
            return Searcher.FINISHED
        share = self.sharing[flight.exploration.search.name]
        return {"trial": flight.trial, "metric": self.coordinator.history.metric, "share": share}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """`_Recording` tells the sampler, because it sees the predictions."""

    def save(self, checkpoint_path: str) -> None:
        """The store is the only state."""


class _Recording(_Attached, tune.Callback):
    """Passes what trials report to the coordinator."""

    def __init__(self, coordinator: Coordinator, supplies: RemoteSupplies, rungs: dict[str, Rungs]) -> None:
        self.coordinator, self.supplies, self.rungs = coordinator, supplies, rungs

    def note_step(self, trial: Any, row: Row) -> bool:
        """Add a step to the trial's curve and its search's rungs. Returns whether ASHA stops it."""
        flight = self.coordinator.flights[_id(trial)]
        flight.curve.append(row)
        return self.rungs[flight.exploration.search.name].stops(flight)

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: dict[str, Any], **info: Any
    ) -> None:
        if "outcome" in result:
            self.note_step(trial, result["curve"][0])  # Tune does not show a scheduler the last step
            # Tune keeps each trial's last result, and would pin the predictions in the object store.
            probabilities, costs = ray.get(result.pop("outcome"))
            self.coordinator.finish(_id(trial), probabilities=probabilities.copy(), costs=costs)
        elif result["done"]:
            if "error" in result:
                log.error("Trial %s failed.\n%s", _id(trial), result["traceback"])
            self.coordinator.finish(_id(trial), error=result.get("error"))

    def on_trial_recover(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self.supplies.of(_id(trial)).release()
        self.coordinator.flights[_id(trial)].curve.clear()

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self.supplies.of(_id(trial)).release()
        error = (
            f"its process died {RETRIES + 1} times, perhaps for lack of memory. {reason(trial.get_error())}"
        )
        self.coordinator.finish(_id(trial), error=error)

    def on_step_end(self, iteration: int, trials: Any, **info: Any) -> None:
        self.coordinator.tick()


class _Pruning(_Attached, FIFOScheduler):
    """Lets the ASHA of each trial's own search decide."""

    def __init__(self, recording: _Recording) -> None:
        super().__init__()
        self.recording = recording

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        return self.STOP if self.recording.note_step(trial, result["curve"][0]) else self.CONTINUE


def _id(trial: Any) -> str:
    return trial.config["trial"].id


def _has_siblings(exploration: Exploration) -> bool:
    """Whether a network of this search may be wanted under another classifier."""
    return any(name != SOFTMAX for name, _ in extremes(exploration.search.space, "classifier"))
