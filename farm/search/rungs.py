"""Pruning, by Tune's ASHA."""

from types import SimpleNamespace
from typing import Any

from ray.tune.schedulers import ASHAScheduler

from farm.search.coordinator import Flight
from farm.search.exploration import Exploration
from farm.search.history import History, rung_scores


class Rungs:
    """One search's ASHA, which starts with the scores of the search's stored trials."""

    def __init__(self, exploration: Exploration, history: History) -> None:
        self.exploration, self.history = exploration, history
        self._asha: ASHAScheduler | None = None

    def stops(self, flight: Flight) -> bool:
        """Whether the trial has just reached a rung, and fallen short there."""
        scores = rung_scores(self.exploration.search, self.history.metric, flight.curve)
        last = flight.curve[-1]
        step = last["fold"] + 1 if last["epoch"] is None else last["epoch"] * (last["fold"] == 0)
        return step in scores and self._report(self._started(), flight.trial.id, step, scores[step])

    def _started(self) -> ASHAScheduler:
        search = self.exploration.search
        if self._asha is None:
            assert search.asha
            # Rungs are told by their number, because a share of an epoch can be one.
            self._asha = ASHAScheduler(
                time_attr="step",
                metric="score",
                mode="max",
                max_t=search.asha.reduction ** len(search.asha.rungs),
                grace_period=1,
                reduction_factor=search.asha.reduction,
                stop_last_trials=False,
            )
            for trial_id, record in self.exploration.known.items():
                for step, score in self.history.lesson(record, search)[1].items():
                    self._report(self._asha, trial_id, step, score)
        return self._asha

    def _report(self, asha: Any, trial_id: str, rung: float, score: float) -> bool:
        rule = self.exploration.search.asha
        assert rule
        trial, step = SimpleNamespace(trial_id=trial_id), rule.reduction ** rule.rungs.index(rung)
        asha.on_trial_add(None, trial)
        return asha.on_trial_result(None, trial, {"step": step, "score": score}) == ASHAScheduler.STOP
