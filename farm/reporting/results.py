"""A run folder, read once into what the report's parts ask about."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, takewhile
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from ruamel.yaml import YAML, YAMLError

from farm.analysis import details
from farm.data.listing import counted
from farm.errors import FarmError
from farm.reporting.wording import capital, known, metric_name
from farm.spec.ensembles import EnsembleSpec, StatisticsSpec
from farm.spec.leaks import IGNORE_GROUPS
from farm.store.folder import RunFolder
from farm.store.schema import COMPLETE, PRUNED, Row

FEATURES = "features"


def hashable(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value


@dataclass(frozen=True)
class Trial:
    id: str
    search: str
    model: str
    status: str
    error: str | None
    config: dict[str, Any]
    seconds: float
    scheduler: str
    dtype: str
    score: float | None  # pooled over the folds, so only if complete
    # What ASHA sees after each step: the mean of the folds so far, or a network's epochs on the first fold.
    steps: dict[float, float]


@dataclass(frozen=True)
class Search:
    name: str
    sampler: str | None  # None once the search has left the spec
    trials: list[Trial]  # in the order in which they ended

    @property
    def model(self) -> str:
        return self.trials[0].model

    @property
    def unit(self) -> str:
        return "fold" if self.model == FEATURES else "epoch"

    @cached_property
    def statuses(self) -> Counter[str]:
        return Counter(trial.status for trial in self.trials)

    @cached_property
    def scored(self) -> list[Trial]:
        return [t for t in self.trials if t.steps and (t.status == PRUNED or t.score is not None)]

    @cached_property
    def varied(self) -> dict[str, list[Any]]:
        """The distinct values of each parameter that has several."""
        values: dict[str, dict[Any, Any]] = defaultdict(dict)
        for trial in self.trials:
            for path, value in trial.config.items():
                values[path][hashable(value)] = value
        return {path: list(seen.values()) for path, seen in sorted(values.items()) if len(seen) > 1}

    def like_for_like(self) -> tuple[list[float], str]:
        """A score for each of `scored` that all earned on the same images, and where they earned it."""
        if not self.statuses[PRUNED]:
            return [trial.score or 0 for trial in self.scored], "on the pooled held-out images"
        shared = set.intersection(*(set(trial.steps) for trial in self.scored))
        depth = max(shared) if shared else min(max(trial.steps) for trial in self.scored)
        if self.model != FEATURES:
            where = f"after {self.span(depth)} of the first fold"
        else:
            where = "on the first fold" if depth == 1 else f"averaged over the first {depth:g} folds"
        # A trial stored under another scheduler may lack an early rung. Its next step stands in.
        scores = [next(value for step, value in t.steps.items() if step >= depth) for t in self.scored]
        return scores, f"{where}, which all reached"

    def span(self, steps: float) -> str:
        return counted(int(steps), f"{self.unit}s") if steps >= 1 else f"{steps:g} of an epoch"


class Results:
    def __init__(self, folder: RunFolder) -> None:
        self.folder, self.facts = folder, folder.facts
        self.metric: str = self.facts["metric"]
        self.classes: list[str] = self.facts["classes"]
        self.metric_name = metric_name(self.metric)
        self.metric_title = capital(self.metric_name)
        # A sweep writes the leaderboard after the trials, so in this order all its rows have a trial.
        has_board = (folder.path / "leaderboard.parquet").exists()
        self.board: pa.Table | None = folder.table("leaderboard") if has_board else None
        self.ids: list[str] = self.column("trial_id")
        self.summary = self._summary()
        self.trials = self._trials()
        self._scores: dict[str, dict[str, Row]] = {}

    def column(self, name: str) -> list[Any]:
        """A column of the leaderboard. One that it lacks is all None."""
        if self.board is None:
            return []
        return self.board[name].to_pylist() if name in self.board.column_names else [None] * len(self.board)

    def row(self, index: int) -> Row:
        """A row of the leaderboard. Columns that it lacks are None."""
        assert self.board is not None
        return defaultdict(lambda: None, self.board.slice(index, 1).to_pylist()[0])

    def leaders(self, *columns: str) -> dict[tuple[Any, ...], int]:
        """The index of the best row for each combination of values, best first."""
        found: dict[tuple[Any, ...], int] = {}
        for index, key in enumerate(zip(*map(self.column, columns), strict=True)):
            found.setdefault(key, index)
        return found

    def chooses_members(self, ensemble: str) -> bool:
        """Whether labels decide the members of the ensemble of this name."""
        spec = (self.facts.get("ensembles") or {}).get(ensemble)
        return spec is not None and EnsembleSpec(**spec).learns

    def title_of(self, metric: str) -> str:
        return capital(metric_name(metric, self.statistics.specificity))

    @cached_property
    def statistics(self) -> StatisticsSpec:
        return StatisticsSpec(**self.facts.get("statistics") or {})

    @cached_property
    def winner(self) -> Row | None:
        return self.row(0) if self.ids else None

    @cached_property
    def statuses(self) -> Counter[str]:
        return Counter(trial.status for trial in self.trials)

    @cached_property
    def searches(self) -> list[Search]:
        members = defaultdict(list)
        for trial in self.trials:
            members[trial.search, trial.model].append(trial)
        stated = self.spec.get("searches", {})
        return [Search(name, stated.get(name, {}).get("sampler"), own) for (name, _), own in members.items()]

    @cached_property
    def spec(self) -> dict[str, Any]:
        path = self.folder.path / "spec.yaml"
        try:
            return YAML(typ="safe").load(path) or {}
        except (OSError, YAMLError) as error:
            reason = " ".join(str(error).split())
            raise FarmError(f"{path} cannot be read ({reason}). Restore it from a copy.") from None

    @cached_property
    def samples(self) -> dict[str, list[Any]]:
        return self.folder.table("samples", ["sample_id", "path", "label", "group", "fold"]).to_pydict()

    @cached_property
    def sizes(self) -> Counter[int | None]:
        """Images by fold: -1 for those that only train, and None for those sealed."""
        return Counter(self.samples["fold"])

    @property
    def folds(self) -> int:
        return sum(fold is not None and fold >= 0 for fold in self.sizes)

    @property
    def held_out(self) -> int:
        return sum(self.sizes[fold] for fold in range(self.folds))

    @property
    def sealed(self) -> int:
        return self.sizes[None]

    @property
    def ignores_groups(self) -> bool:
        """Each image is then a group of its own, so `crossing_groups` says nothing."""
        return IGNORE_GROUPS in self.facts.get("leaks", ())

    @cached_property
    def crossing_groups(self) -> int:
        """The groups whose images lie in several parts of the split."""
        places = set(zip(self.samples["group"], self.samples["fold"], strict=True))
        return sum(parts > 1 for parts in Counter(group for group, _ in places).values())

    @cached_property
    def curves(self) -> pa.Table:
        return self.folder.table("curves")

    def scores_of(self, trial_id: str) -> dict[str, Row]:
        """The rows of `details.scores`, by metric."""
        if trial_id not in self._scores:
            rows = details.scores(self.folder, trial_id).to_pylist()
            self._scores[trial_id] = {row["metric"]: row for row in rows}
        return self._scores[trial_id]

    def curve_of(self, trial_id: str) -> list[Row]:
        # Handing Arrow a Python value to compare with would make it import pandas.
        return self.curves.filter(pc.match_like(self.curves["trial_id"], trial_id)).to_pylist()

    def _summary(self) -> Row:
        summary = self.folder.summary() if (self.folder.path / "summary.json").exists() else {}
        # A running sweep replaces the two files one after the other.
        if summary.get("winner") != next(iter(self.ids), None):
            summary = {}
        return defaultdict(lambda: None, summary)

    def _trials(self) -> list[Trial]:
        names = ["trial_id", "search", "model", "status", "error", "config", "seconds", "scheduler", "dtype"]
        table = self.folder.table("trials", [*names, self.metric, "finished"]).sort_by("finished")
        steps = self._steps()
        trials = []
        for row in zip(*(table[name].to_pylist() for name in [*names, self.metric]), strict=True):
            trial_id, search, model, status, error, config, seconds, scheduler, dtype, score = row
            # The metric may have been changed, since the trial ran, to one that a fold leaves undefined.
            own = dict(takewhile(lambda step: known(step[1]), steps[trial_id]))
            if model == FEATURES:
                own = {folds: total / folds for folds, total in enumerate(accumulate(own.values()), 1)}
            score = score if status == COMPLETE and known(score) else None
            config = json.loads(config)
            trials.append(
                Trial(trial_id, search, model, status, error, config, seconds, scheduler, dtype, score, own)
            )
        return trials

    def _steps(self) -> dict[str, list[tuple[float, float]]]:
        curves = self.curves.select(["trial_id", "fold", "epoch", self.metric])
        later_fold = pc.cast(curves["fold"], pa.bool_())
        curves = curves.filter(pc.or_(pc.is_null(curves["epoch"]), pc.invert(later_fold)))
        steps = defaultdict(list)
        for trial_id, fold, epoch, value in zip(*(each.to_pylist() for each in curves.columns), strict=True):
            steps[trial_id].append((epoch or fold + 1, value))
        return steps
