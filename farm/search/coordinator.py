"""The driver's account of a sweep: what starts, what it reports, and what is stored."""

import json
import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime

import numpy as np

from farm.analysis.metrics import score
from farm.search.exploration import ENDLESS, Exploration
from farm.search.history import History, scheduler_of
from farm.search.pace import Pace
from farm.search.status import SearchStatus, Status, SweepProgress
from farm.spec.metrics import METRICS
from farm.store.checkpoints import Checkpoints
from farm.store.schema import COMPLETE, FAILED, PRUNED, Record, Row
from farm.store.writer import Writer
from farm.training.task import Task
from farm.training.trial import Costs, Trial

REFRESH_SECONDS = 10.0
REFRESH_SHARE = 0.02  # of the driver's time, that keeping the leaderboard fresh may take


@dataclass
class Flight:
    """A trial that has started and not ended."""

    trial: Trial
    exploration: Exploration
    curve: list[Row] = field(default_factory=list)


class Coordinator:
    def __init__(
        self,
        explorations: Sequence[Exploration],
        history: History,
        task: Task,
        writer: Writer,
        progress: SweepProgress,
        refresh: Callable[[], None],
        deadline: float = math.inf,
    ) -> None:
        self.explorations, self.history, self.task = explorations, history, task
        self.writer, self.progress, self.refresh = writer, progress, refresh
        self.checkpoints = Checkpoints(writer.folder.path)
        self.flights: dict[str, Flight] = {}
        self.slots = 1
        self.deadline = self.turn_ends = deadline  # on the monotonic clock
        self.paces = {each.search.name: Pace() for each in explorations}
        self.dropped = 0
        self._unstored: Counter[tuple[str, str]] = Counter()
        self._best = {each.search.name: self._best_known(each) for each in explorations}
        self._shown, self._next_refresh = 0.0, time.monotonic() + REFRESH_SECONDS

    def start(self, among: Sequence[Exploration]) -> Flight | None:
        """The next trial of the first of these searches that wants one.

        Against a deadline, the search that has had the least time goes first.
        """
        if self.out_of_time:
            return None
        if self.deadline < math.inf:
            among = sorted(among, key=self._time_had)
        for exploration in among:
            if trial := exploration.propose():
                self.flights[trial.id] = Flight(trial, exploration)
                return self.flights[trial.id]
        return None

    @property
    def out_of_time(self) -> bool:
        """However short its budget, a sweep runs until it has made progress and has something to rank."""
        return (
            time.monotonic() > self.turn_ends
            and any(pace.finished for pace in self.paces.values())
            and any(best is not None for best in self._best.values())
        )

    def begin_turn(self, searches: int, still_to_come: int) -> None:
        """Give the searches that run next their share of the time that is left."""
        now = time.monotonic()
        self.turn_ends = now + (self.deadline - now) * searches / (searches + still_to_come)

    def abandon(self) -> None:
        """Forget the trials in flight. They are not stored, so a later sweep may run them."""
        self.dropped += len(self.flights)
        self.history.running.difference_update(self.flights)
        self.flights.clear()

    def finish(
        self,
        trial_id: str,
        *,
        probabilities: np.ndarray | None = None,
        error: str | None = None,
        costs: Costs | None = None,
    ) -> None:
        """End a trial: complete with probabilities for `task.scored`, failed with an error, else pruned."""
        flight = self.flights.pop(trial_id)
        trial, search, task = flight.trial, flight.exploration.search, self.task
        status = FAILED if error else PRUNED if probabilities is None else COMPLETE
        row: Row = {
            "trial_id": trial.id,
            "search": search.name,
            "status": status,
            "error": error,
            "config": json.dumps(trial.config, sort_keys=True, ensure_ascii=False),
            "seconds": sum(step["seconds"] for step in flight.curve),
            "model": trial.model,
            "epochs": trial.steps_per_fold if trial.network else None,
            "seed": trial.seed,
            "dtype": trial.precision,
            "weights": trial.weights_digest,
            "code": trial.code,
            "native_size": trial.backbone.native if trial.backbone else None,
            "scheduler": scheduler_of(search, self.history.metric),
            "finished": datetime.now(UTC),
            **(asdict(costs) if costs else {}),
        }
        if probabilities is not None:
            scores = self._scores(probabilities, task.folds)
            row |= scores
            early = self._scores(probabilities, task.steering_folds) if task.folds > 1 else scores
            row["steering"] = json.dumps(
                {name: value for name, value in early.items() if not math.isnan(value)}
            )
            row["one_class"] = len(np.unique(probabilities.argmax(1))) == 1
            best, value = self._best[search.name], scores[self.history.metric]
            self._best[search.name] = value if best is None else max(best, value)
        record = Record(row, flight.curve, task.scored, probabilities)
        self.writer.add(record)
        self.history.add(record)
        self.paces[search.name].add(row["seconds"])
        self._unstored[search.name, status] += 1
        for exploration in self.explorations:
            exploration.finish(record)

    def tick(self, *, last: bool = False) -> None:
        """Store what is due, and bring the display and the leaderboard up to date."""
        stored = self.writer.flush() if last else self.writer.flush_if_due()
        for record in stored:
            self._unstored[record.row["search"], record.row["status"]] -= 1
            self.checkpoints.remove(record.trial_id)
            self.progress.stored(record)
        now = time.monotonic()
        if stored or last or now - self._shown > 0.25:
            self._shown = now
            self.progress.show(
                Status(
                    self.history.metric,
                    [self._status(each) for each in self.explorations],
                    max(0, self.deadline - now),
                )
            )
        if stored and not last and now > self._next_refresh:
            self.refresh()
            done = time.monotonic()
            self._next_refresh = done + max(REFRESH_SECONDS, (done - now) / REFRESH_SHARE)

    def _scores(self, probabilities: np.ndarray, folds: int) -> dict[str, float]:
        """The metrics of the first `folds` folds, pooled."""
        task = self.task
        among = task.fold[task.scored] < folds
        rows = task.scored[among]
        scores = score(task.labels[rows], probabilities[among], task.positive, task.patients_of(rows))
        return {name: scores[name] for name in METRICS}

    def _time_had(self, exploration: Exploration) -> tuple[float, int]:
        flights = [flight for flight in self.flights.values() if flight.exploration is exploration]
        flying = sum(step["seconds"] for flight in flights for step in flight.curve)
        return self.paces[exploration.search.name].seconds + flying, len(flights)

    def _best_known(self, exploration: Exploration) -> float | None:
        rows = (record.row for record in exploration.known.values())
        return max((row[self.history.metric] for row in rows if row["status"] == COMPLETE), default=None)

    def _status(self, exploration: Exploration) -> SearchStatus:
        name = exploration.search.name
        flights = [flight for flight in self.flights.values() if flight.exploration is exploration]
        # A trial is shown as done only once it would survive a crash.
        complete, pruned, failed = (
            exploration.outcomes[status] - self._unstored[name, status]
            for status in (COMPLETE, PRUNED, FAILED)
        )
        underway = [(flight.curve, flight.trial.steps_per_fold * self.task.folds) for flight in flights]
        left = self.paces[name].seconds_left(underway, exploration.wanted, self.slots)
        return SearchStatus(
            name,
            exploration.budget if exploration.budget < ENDLESS else None,
            complete,
            pruned,
            failed,
            len(flights),
            self._best[name],
            left,
        )
