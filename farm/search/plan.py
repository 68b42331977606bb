"""What a spec would run, found without reading any image."""

import math
from dataclasses import dataclass

from farm.cache import Cache
from farm.errors import SettingError
from farm.search.backbones import Backbones
from farm.spec.loading import Spec
from farm.spec.search import Search
from farm.spec.space import count


@dataclass(frozen=True)
class SearchPlan:
    name: str
    model: str
    combinations: float  # an int, or infinity where there is a range
    trials: float  # an int, or infinity where only time limits them
    sampler: str
    epochs: int | None
    rungs: tuple[float, ...]
    reduction: int | None


@dataclass(frozen=True)
class Plan:
    name: str
    data: str
    metric: str
    searches: tuple[SearchPlan, ...]
    budget: float | None  # seconds
    leaks: tuple[str, ...]

    @property
    def trials(self) -> float:
        return sum(search.trials for search in self.searches)


def checked_backbones(spec: Spec, cache: Cache) -> Backbones:
    """Validate what reading the spec could not."""
    if spec.data.path and not spec.data.path.exists():
        raise SettingError(("data", "path"), f"no such file or folder: {spec.data.path}")
    backbones = Backbones(cache)
    for search in spec.searches:
        backbones.check(search)
    return backbones


def make_plan(spec: Spec) -> Plan:
    with spec.source.locating():
        checked_backbones(spec, Cache.default())
    data = spec.data
    source = data.path or (data.kaggle and f"Kaggle's {data.kaggle}")
    where = f"{source} ({data.layout})" if source else data.layout
    if not source:
        where = "synthetic phantoms" if data.layout == "phantoms" else "none yet; pass --data"
    return Plan(
        spec.name, where, spec.metric, tuple(map(_plan, spec.searches)), spec.budget, spec.split.leaks
    )


def _plan(search: Search) -> SearchPlan:
    size, asha = count(search.space), search.asha
    trials = min(search.trials or math.inf, size)
    rungs, reduction = (tuple(asha.rungs), asha.reduction) if asha else ((), None)
    return SearchPlan(
        search.name, search.model, size, trials, search.sampler, search.epochs, rungs, reduction
    )
