"""One search of a spec: a model, a space, and how the space is explored."""

from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator

from farm.errors import Key, SettingError, unknown
from farm.spec.classifiers import CLASSIFIERS
from farm.spec.grammar import parse_space
from farm.spec.models import MODELS
from farm.spec.optimizers import find_optimizer
from farm.spec.section import Duration, Section
from farm.spec.space import Fixed, Range, Space, branches, extremes, leaves
from farm.spec.vanilla import final_side

SAMPLERS = {
    "grid": "Every combination",
    "random": "Independent draws",
    "tpe": "Tree-structured Parzen estimator",
    "qmc": "A scrambled Sobol sequence",
    "gp": "Bayesian optimisation with a Gaussian process",
}
ADAPTIVE = ("tpe", "gp")
DEFAULT_EPOCHS = 10
DEFAULT_TIME_LIMIT = 3 * 3600.0
# Later folds stay clean of pruning, for the score that is corrected for selection.
FOLDS_WITH_RUNGS = 2


class AshaSpec(Section):
    grace: float = Field(1, ge=0.01, le=10_000)
    reduction: int | None = Field(None, ge=2)

    @field_validator("grace")
    @classmethod
    def _whole_from_one(cls, grace: float) -> float:
        if grace >= 1 and grace % 1:
            raise ValueError(f"{grace} is neither a whole number of steps nor a share of the first epoch.")
        return int(grace) if grace >= 1 else grace


class SchedulerSpec(Section):
    asha: AshaSpec


class SearchSpec(Section):
    model: str
    sampler: str | None = None
    trials: int | None = Field(None, ge=1, strict=True)
    epochs: int | None = Field(None, ge=1, le=10_000, strict=True)
    scheduler: SchedulerSpec | Literal[False] | None = None
    gpu: float | None = Field(None, ge=0.01, le=1)
    cuda_graph: bool = False
    time_limit: Duration = DEFAULT_TIME_LIMIT
    defaults: Literal["farm", "library"] = "farm"
    space: dict[str, Any] = Field(default_factory=dict)

    @field_validator("model", "sampler")
    @classmethod
    def _known(cls, name: str | None, info: Any) -> str | None:
        valid = MODELS if info.field_name == "model" else SAMPLERS
        if name is not None and name not in valid:
            raise ValueError(unknown(info.field_name, name, valid))
        return name

    @field_validator("scheduler", mode="before")
    @classmethod
    def _spell_out(cls, given: Any) -> Any:
        if given in ("asha", {"asha": None}):
            return {"asha": {}}
        if not isinstance(given, dict) and given != "none":
            raise ValueError(unknown("scheduler", given, ["asha", "none"]))
        return given != "none" and given


@dataclass(frozen=True)
class Asha:
    """Rungs lie at `grace`, then at each `reduction` times further, and one in `reduction` passes each.

    Those within the first epoch are shares of it, and the others are rounded to whole steps.
    """

    grace: float
    reduction: int
    last: int  # the last step that may be a rung

    @cached_property
    def rungs(self) -> list[float]:
        rungs, step = [], self.grace
        while (rung := round(step, 2) if step < 0.9 else round(step)) <= self.last or rung < 1:
            rungs.append(rung)
            step *= self.reduction
        return rungs


@dataclass(frozen=True)
class Search:
    name: str
    model: str
    sampler: str
    trials: int | None
    epochs: int | None  # of the trials that have no phases
    asha: Asha | None
    space: Space
    gpu: float | None  # the share of one that a trial takes, if the spec says
    time_limit: float  # seconds for one step
    cuda_graph: bool = False

    @property
    def network(self) -> bool:
        return MODELS[self.model].network

    def folds_with_rungs(self, folds: int) -> int:
        """How many folds, from the first, pruning looks at. A data set's own split may decide `folds`."""
        if self.asha is None:
            return 0
        return 1 if self.network else max((int(rung) for rung in self.asha.rungs if rung < folds), default=0)


def resolve_search(name: str, given: SearchSpec, folds: int, folder: Path, *, timed: bool = False) -> Search:
    key = ("searches", name)
    space = parse_space(given.model, given.space, (*key, "space"), folder, given.defaults)
    _refuse_idle_settings(given, space, key)
    network = MODELS[given.model].network
    phased = not any(extremes(space, "lr"))
    if given.epochs and (phased or not network):
        beside = "'phases', which have their own" if network else f"model: {given.model}"
        raise SettingError((*key, "epochs"), f"has no effect with {beside}. Remove it.")
    epochs = (given.epochs or DEFAULT_EPOCHS) if network and not phased else None

    if given.gpu and not network:
        raise SettingError(
            (*key, "gpu"), "has no effect on frozen features, which are extracted on any GPU. Remove it."
        )

    sampler = given.sampler or ("tpe" if given.trials else "grid")
    if sampler == "grid":
        if given.trials:
            raise SettingError((*key, "trials"), "has no effect on a grid. Remove it, or use sampler: tpe.")
        for leaf in leaves(space):
            if isinstance(leaf, Range):
                raise SettingError(
                    leaf.key, "a grid cannot take a range. List values, or use sampler: tpe with trials."
                )
    elif not given.trials and not timed:
        raise SettingError(
            (*key, "sampler"), f"{sampler} needs a budget. Add 'trials: 20' beside it, or pass --budget 30m."
        )
    else:
        _refuse_drawn_seeds(space, sampler)

    steps = max(epochs or 0, _most_epochs(space)) if network else min(folds, FOLDS_WITH_RUNGS)
    # Stopping a trial at its very last step would save nothing.
    last = min(steps, (steps * folds if network else folds) - 1)
    asha = _resolve_asha(given, last, (*key, "scheduler"))
    return Search(
        name,
        given.model,
        sampler,
        given.trials,
        epochs,
        asha,
        space,
        given.gpu,
        given.time_limit,
        given.cuda_graph,
    )


def _refuse_idle_settings(given: SearchSpec, space: Space, key: Key) -> None:
    if given.defaults == "library" and not CLASSIFIERS.keys() & _values(space, "classifier"):
        raise SettingError(
            (*key, "defaults"), "has no effect, as this search fits none of farm's classifiers."
        )
    if given.cuda_graph and given.model != "vanilla":
        raise SettingError((*key, "cuda_graph"), "is for model: vanilla alone. Remove it.")
    for optimizer, at in extremes(space, "optimizer") if given.cuda_graph else ():
        if not find_optimizer(optimizer).fixed.get("fused"):
            raise SettingError(at, f"cuda_graph cannot capture {optimizer}. Remove one of the two.")
    for branch in branches(space):
        for balance, at in extremes(branch, "balance"):
            if balance == "augment" and set(_values(branch, "augmentation")) == {"none"}:
                raise SettingError(at, "augment needs an augmentation. Add one, or use balance: sampling.")
    unphased = given.epochs or DEFAULT_EPOCHS * bool(_values(space, "lr"))
    most = max(unphased, *_values(space, "phases.*.epochs"), 0)
    for patience, at in extremes(space, "patience"):
        if patience != "none" and most == 1:
            raise SettingError(at, "has no effect with one epoch.")
    for branch in branches(space) if given.model == "vanilla" else ():
        size, at = min(extremes(branch, "image_size"), key=itemgetter(0))
        kernels = (max(value for value, _ in extremes(branch, path)) for path in ("kernel1", "kernel2"))
        if final_side(size, *kernels) < 1:
            raise SettingError(at, f"{size} px is too small for these kernels. Use larger images.")


def _refuse_drawn_seeds(space: Space, sampler: str) -> None:
    for branch in branches(space):
        if len(seeds := list(extremes(branch, "seed"))) > 1:
            raise SettingError(
                seeds[0][1],
                f"{sampler} would pick one seed for each trial, and not repeat it. Use sampler: grid, or "
                "search under one seed and repeat the best trials in a grid of their own.",
            )


def _values(space: Space, path: str) -> list[Any]:
    return [value for value, _ in extremes(space, path)]


def _resolve_asha(given: SearchSpec, last: int, key: Key) -> Asha | None:
    if given.scheduler is False:
        return None
    wanted = given.scheduler.asha if given.scheduler else AshaSpec()
    network = MODELS[given.model].network
    if wanted.grace < 1 and not network:
        raise SettingError((*key, "asha", "grace"), "counts folds here, so it must be 1 or more.")
    asha = Asha(wanted.grace, wanted.reduction or (3 if network else 2), last)
    if given.scheduler and not asha.rungs:
        cure = f"Lower its grace to {last} or less" if last else f"Add {'epochs' if network else 'folds'}"
        raise SettingError(key, f"ASHA would never prune. {cure}, or use scheduler: none.")
    return asha if asha.rungs else None


def _most_epochs(space: Space) -> int:
    """An upper bound on the epochs of any point whose phases give them."""
    longest: dict[str, int] = {}
    for leaf in leaves(space):
        if leaf.path.startswith("phases.") and leaf.path.endswith(".epochs"):
            epochs = leaf.value if isinstance(leaf, Fixed) else leaf.high
            assert isinstance(epochs, int)
            longest[leaf.path] = max(epochs, longest.get(leaf.path, 0))
    return sum(longest.values())
