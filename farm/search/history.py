"""The trials that a run already has, and whether each still counts."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from farm.spec.search import Search
from farm.spec.space import Config
from farm.store.checkpoints import Checkpoints
from farm.store.folder import RunFolder
from farm.store.schema import COMPLETE, FAILED, PRUNED, Record, Row


def scheduler_of(search: Search, metric: str) -> str:
    """All that decides how a search prunes, as it is stored with each trial."""
    if search.asha is None:
        return "none"
    return json.dumps({"grace": search.asha.grace, "reduction": search.asha.reduction, "metric": metric})


def rung_scores(search: Search, metric: str, curve: Sequence[Row]) -> dict[float, float]:
    """A trial's score at each rung that it has reached.

    For a network that is an epoch of the first fold. For frozen features it is the mean of the folds so far.
    """
    rungs = search.asha.rungs if search.asha else []
    if search.network:
        return {row["epoch"]: row[metric] for row in curve if row["fold"] == 0 and row["epoch"] in rungs}
    return {rung: fmean(row[metric] for row in curve[: int(rung)]) for rung in rungs if rung <= len(curve)}


@dataclass
class History:
    """The one account of finished and running trials, shared by all searches."""

    metric: str
    searches: dict[str, Search]
    finished: dict[str, Record]
    running: set[str]
    interrupted: dict[str, Config]  # the points of the trials that have a checkpoint

    @classmethod
    def read(
        cls, folder: RunFolder, metric: str, searches: Iterable[Search], *, retry_failed: bool
    ) -> History:
        curves = defaultdict(list)
        for row in folder.table("curves", ["trial_id", "fold", "epoch", metric]).to_pylist():
            curves[row["trial_id"]].append(row)
        rows = folder.table("trials").to_pylist()
        if retry_failed:
            # In a search with no complete trial, it was failed ones that pruned the others.
            sound = {row["search"] for row in rows if row["status"] == COMPLETE}
            rows = [row for row in rows if row["status"] != FAILED and row["search"] in sound]
        finished = {row["trial_id"]: Record(row, curves[row["trial_id"]]) for row in rows}
        interrupted = Checkpoints(folder.path).points()
        return cls(metric, {search.name: search for search in searches}, finished, set(), interrupted)

    def add(self, record: Record) -> None:
        self.running.discard(record.trial_id)
        kept = [{name: row[name] for name in ("fold", "epoch", self.metric)} for row in record.curve]
        self.finished[record.trial_id] = Record(record.row, kept)

    def settled(self, trial_id: str, search: Search) -> Record | None:
        """The stored trial, unless this search must run it again because it would not prune it so."""
        record = self.finished.get(trial_id)
        if record and record.row["status"] == PRUNED:
            owner = self.searches.get(record.row["search"], search)
            if search.asha is None or scheduler_of(owner, self.metric) != record.row["scheduler"]:
                return None
        return record

    def lesson(self, record: Record, search: Search) -> tuple[float | None, dict[float, float]]:
        """What may steer a search: its score on the first folds, and its rungs."""
        if record.row["status"] == FAILED:
            return None, {}
        value = (
            json.loads(record.row["steering"]).get(self.metric) if record.row["status"] == COMPLETE else None
        )
        return value, rung_scores(search, self.metric, record.curve)
