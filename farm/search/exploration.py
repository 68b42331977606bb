"""Which trial a search runs next."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from farm.search.candidates import Resolver, stored_point
from farm.search.history import History
from farm.spec.search import ADAPTIVE, Search
from farm.spec.space import Config, count, extremes, find, points
from farm.spec.vanilla import multiplications
from farm.store.schema import FAILED, Record
from farm.training.task import Task
from farm.training.trial import Trial

if TYPE_CHECKING:
    from farm.search.sampling import Proposal, Sampler

REPEATS_BEFORE_RANDOM = 3
LISTABLE = 2000  # a space this small is listed outright, to count its distinct trials
FAILURES_TO_GIVE_UP = 8
LAST_FEW = 16
ENDLESS = 10**9  # the budget of a search that only time limits


class Exploration:
    """One search under way. It proposes what the history lacks, and never the same trial twice."""

    def __init__(self, search: Search, resolver: Resolver, history: History) -> None:
        self.search, self.resolver, self.history = search, resolver, history
        self.known: dict[str, Record] = {}  # the finished trials that count towards the budget
        self.outcomes: Counter[str] = Counter()  # of `known`, by status
        self._own_failures = 0
        self._untried_classifiers = {name for name, _ in extremes(search.space, "classifier")}
        self._mine: dict[str, Proposal | None] = {}  # the trials in flight
        self._decisions: dict[str, Any] = {}  # that lead to the trials of earlier sweeps
        for trial_id, record in history.finished.items():
            counts = record.row["model"] == search.model and history.settled(trial_id, search)
            if counts and self._locate(trial_id, stored_point(record.row)):
                self._count(record)
        # A sampler might never draw these again, so they go first.
        self._interrupted = [self._locate(*each) for each in history.interrupted.items()]
        # Two spellings can be one trial, such as a size of 224 and a native size of 224.
        self.size = count(search.space)
        if self.size <= LISTABLE:
            self.size = len({trial.id for trial in self._grid()})
        self.budget = int(min(search.trials or math.inf, self.size, ENDLESS))
        self._untried = self._grid()
        if search.model == "vanilla" and not search.asha and self.budget == self.size <= LISTABLE:
            self._untried = _ending_small(list(self._untried))
        self._borrowed: set[str] = set()  # in flight for another search
        self._sampler: Sampler | None = None
        self._replays = len(self.known)

    @property
    def gave_up(self) -> bool:
        return self._failing and not (self.search.sampler == "grid" and self._untried_classifiers)

    @property
    def _failing(self) -> bool:
        return self._own_failures >= FAILURES_TO_GIVE_UP and self.outcomes[FAILED] == len(self.known)

    @property
    def wanted(self) -> int:
        """How many more trials it would start."""
        started = len(self.known) + len(self._mine) + len(self._borrowed)
        return 0 if self.gave_up else max(0, self.budget - started)

    def folds_seen(self, task: Task) -> int:
        """How many folds, from the first, decide which of its trials get to finish."""
        adapts = self.search.sampler in ADAPTIVE and self.budget < self.size
        return max(self.search.folds_with_rungs(task.folds), task.steering_folds * adapts)

    def propose(self) -> Trial | None:
        while self.wanted:
            trial, proposal = self._next()
            if trial is None:
                self.budget -= self.wanted
            elif record := self.history.settled(trial.id, self.search):  # by another search, since this began
                self._count(record)
                self._tell(proposal, record)
            elif trial.id in self.history.running:
                self._borrowed.add(trial.id)
                self._tell(proposal, None)
            else:
                self._mine[trial.id] = proposal
                self._untried_classifiers.discard(trial.config["classifier"])
                self.history.running.add(trial.id)
                return trial
        return None

    def finish(self, record: Record) -> None:
        """Take note of any trial that ends, in this search or another, after the history has."""
        trial_id = record.trial_id
        if trial_id in self._mine:
            self._tell(self._mine.pop(trial_id), record)
            self._own_failures += record.row["status"] == FAILED
            self._count(self.history.finished[trial_id])
            if self._sampler and trial_id in self.history.interrupted:
                self._remind(self._sampler, trial_id)
        elif trial_id in self._borrowed:
            self._borrowed.remove(trial_id)
            if settled := self.history.settled(trial_id, self.search):
                self._count(settled)
            else:
                self._untried = self._grid()  # the other search pruned it, so it is wanted after all

    def _locate(self, trial_id: str, stored: Config) -> Trial | None:
        """A trial of an earlier sweep, if it lies in this space."""
        for point, decisions in find(self.search.space, stored):
            if (trial := self.resolver.trial(self.search, point)).id == trial_id:
                self._decisions[trial_id] = decisions
                return trial
        return None

    def _count(self, record: Record) -> None:
        self.known[record.trial_id] = record
        self.outcomes[record.row["status"]] += 1

    def _is_new(self, trial: Trial) -> bool:
        return not any(trial.id in seen for seen in (self.known, self._mine, self._borrowed))

    def _grid(self) -> Iterator[Trial]:
        return (self.resolver.trial(self.search, point) for point in points(self.search.space))

    def _next(self) -> tuple[Trial | None, Proposal | None]:
        while self._interrupted:
            if (trial := self._interrupted.pop()) and self._is_new(trial):
                return trial, None
        if self._failing:
            # A grid's first trials share one classifier, so each other one gets a chance before it gives up.
            for trial in self._grid():
                if trial.config["classifier"] in self._untried_classifiers and self._is_new(trial):
                    return trial, None
            self._untried_classifiers.clear()
            return None, None
        if self.search.sampler != "grid":
            sampler = self._started_sampler()
            repeats = 0
            while repeats < 20 * REPEATS_BEFORE_RANDOM:
                proposal = sampler.ask(at_random=repeats >= REPEATS_BEFORE_RANDOM)
                trial = self.resolver.trial(self.search, proposal.point)
                if self._is_new(trial):
                    return trial, proposal
                self._tell(proposal, None)
                # After a restart, a seeded sampler first repeats the draws that it made before.
                self._replays -= 1
                repeats += self._replays < 0
        return next(filter(self._is_new, self._untried), None), None

    def _started_sampler(self) -> Sampler:
        if self._sampler is None:
            from farm.search.sampling import Sampler

            self._sampler = Sampler(self.search.sampler, self.search.space, self.resolver.seed, self.budget)
            for trial_id in self._decisions:
                self._remind(self._sampler, trial_id)
        return self._sampler

    def _remind(self, sampler: Sampler, trial_id: str) -> None:
        if trial_id in self.known and trial_id in self._decisions:
            sampler.remember(
                self._decisions[trial_id], *self.history.lesson(self.known[trial_id], self.search)
            )

    def _tell(self, proposal: Proposal | None, record: Record | None) -> None:
        if proposal and self._sampler:
            self._sampler.tell(
                proposal, *(self.history.lesson(record, self.search) if record else (None, {}))
            )


def _ending_small(trials: list[Trial]) -> Iterator[Trial]:
    """A large vanilla network that started last would leave the other cores idle."""
    kept = max(1, len(trials) - LAST_FEW)
    yield from trials[:kept]
    yield from sorted(trials[kept:], key=lambda trial: -multiplications(trial.config))
