"""The `ensembles` and `statistics` of a spec."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from farm.errors import Key, SettingError, unknown
from farm.spec.models import NATIVE
from farm.spec.search import Search
from farm.spec.section import Section, misplaced
from farm.spec.space import Fixed, Range, leaves

METHODS = {
    "top": "The mean of the best trials",
    "greedy": "A weighted mean, grown by adding whichever trial helps most",
    "mean": "The mean of the trials that `members` picks",
}
_SETTINGS = {"top": ("size", "per"), "greedy": ("size", "candidates"), "mean": ()}
NEEDS_FOLDS = "chooses its members on other folds than it is scored on, and there is only one fold"

Pick = dict[str, Any]  # `search`, `model` or a parameter's path, to a value or a list of values


class StatisticsSpec(Section):
    specificity: float = Field(0.9, gt=0, lt=1)
    resamples: int = Field(1000, ge=200, le=20_000)
    seed: int = Field(0, ge=0, lt=2**31)


class EnsembleSpec(Section):
    method: str
    members: list[Pick] | None = Field(None, min_length=1)
    size: int | None = Field(None, ge=1, le=100)
    per: str | None = None
    candidates: int | None = Field(None, ge=2)

    @field_validator("method")
    @classmethod
    def _known(cls, name: str) -> str:
        if name not in METHODS:
            raise ValueError(unknown("method", name, METHODS))
        return name

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        for name in ("size", "per", "candidates"):
            if getattr(self, name) is not None and name not in _SETTINGS[self.method]:
                raise misplaced(name, f"has no effect with method: {self.method}. Remove it.")
        if self.size == 1 and not self.per:
            raise misplaced("size", "one trial is no ensemble. Use 2 or more.")
        if self.method == "mean" and not self.members:
            raise misplaced("method", "mean needs 'members', such as [{classifier: logistic}].")
        return self

    @property
    def learns(self) -> bool:
        """Whether labels decide its members."""
        return self.method != "mean"

    @property
    def places(self) -> int:
        """The trials that `top` takes, for each value of `per` if given, or the steps of `greedy`."""
        return self.size or (10 if self.method == "greedy" else 1 if self.per else 5)

    @property
    def shortlist(self) -> int:
        return self.candidates or 50


def picks(pick: Pick, settings: Mapping[str, Any]) -> bool:
    """Whether a trial with these settings has every value that `pick` asks for."""
    return all(
        path in settings and (settings[path] == wanted or settings[path] in _options(wanted))
        for path, wanted in pick.items()
    )


def check_ensembles(ensembles: dict[str, EnsembleSpec], searches: Sequence[Search], folds: int) -> None:
    """Refuse, before any trial runs, an ensemble that these searches could never supply."""
    for name, ensemble in ensembles.items():
        key = ("ensembles", name)
        if name in (search.name for search in searches):
            raise SettingError(key, "a search has this name too. Rename one of them.")
        if ensemble.learns and folds == 1:
            raise SettingError(
                (*key, "method"), f"{ensemble.method} {NEEDS_FOLDS}. Add folds, or use method: mean."
            )
        if ensemble.per and ensemble.per not in (paths := _offered(searches)):
            raise SettingError((*key, "per"), unknown("parameter", ensemble.per, paths))
        for number, pick in enumerate(ensemble.members or ()):
            _check_pick(pick, searches, (*key, "members", number))


def _options(wanted: Any) -> list[Any]:
    return wanted if isinstance(wanted, list) and wanted else [wanted]


def _offered(searches: Sequence[Search]) -> dict[str, list[Fixed | Range]]:
    offered: dict[str, list[Fixed | Range]] = {}
    for search in searches:
        for leaf in (Fixed("search", search.name), Fixed("model", search.model), *leaves(search.space)):
            offered.setdefault(leaf.path, []).append(leaf)
    return offered


def _check_pick(pick: Pick, searches: Sequence[Search], key: Key) -> None:
    offered = _offered(searches)
    for path, wanted in pick.items():
        if path not in offered:
            raise SettingError((*key, path), unknown("parameter", path, offered))
        if NATIVE in _options(wanted):
            raise SettingError((*key, path), "trials are stored with their size in pixels. Give that number.")
        if isinstance(wanted, dict):
            raise SettingError(
                (*key, path), "takes a value or a list. Name a nested one by path, as classifier.logistic.C."
            )
        for value in [wanted] if _allows(offered[path], wanted) else _options(wanted):
            if not _allows(offered[path], value):
                values = [str(leaf.value) for leaf in offered[path] if isinstance(leaf, Fixed)]
                raise SettingError((*key, path), f"no search tries it: {unknown('value', value, values)}")
    if not any(_supplies(search, pick) for search in searches):
        raise SettingError(key, "no one search tries all of these values. Give each its own entry.")


def _supplies(search: Search, pick: Pick) -> bool:
    offered = _offered([search])
    return all(
        any(_allows(offered.get(path, []), value) for value in (wanted, *_options(wanted)))
        for path, wanted in pick.items()
    )


def _allows(offered: list[Fixed | Range], value: Any) -> bool:
    number = isinstance(value, int | float)
    return any(
        leaf.value == value or (number and leaf.value == NATIVE)
        if isinstance(leaf, Fixed)
        else number and leaf.low <= value <= leaf.high
        for leaf in offered
    )
