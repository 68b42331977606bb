"""Finding trials that differ in one parameter alone."""

import itertools
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from farm.analysis.configurations import as_word, settings_of
from farm.errors import FarmError, unknown
from farm.store.schema import COMPLETE, FAILED, PRUNED, Row

MOST_VALUES = 50
FEWEST_SURVIVING_PAIRS = 3


@dataclass(eq=False)
class Matchup:
    """Two values of a parameter, and for each setting of all the others, the trials with either."""

    a: str
    b: str
    tried: list[tuple[list[Row], list[Row]]] = field(default_factory=list)

    @property
    def pairs(self) -> list[tuple[list[str], list[str]]]:
        """The ids on each side, where both sides have a complete trial."""
        sides = ((_complete(a), _complete(b)) for a, b in self.tried)
        return [(a, b) for a, b in sides if a and b]

    @property
    def thinned(self) -> bool:
        return any(trial["status"] == PRUNED for a, b in self.tried for trial in (*a, *b))

    @property
    def too_few(self) -> bool:
        return len(self.pairs) < min(FEWEST_SURVIVING_PAIRS, len(self.tried))

    @property
    def averaged(self) -> bool:
        return any(len(a) > 1 or len(b) > 1 for a, b in self.pairs)


def matchups(trials: Sequence[Row], by: str, against: str | None = None) -> list[Matchup]:
    """Every two values of `by` that were tried with all else equal, or each value against one."""
    having = [trial for trial in trials if by in settings_of(trial)]
    names = _names([settings_of(trial)[by] for trial in having])
    values = list(dict.fromkeys(names))
    if len(values) < 2:
        raise FarmError(f"{by} is {values[0]} in every trial. Search it over a list of values first.")
    if against is not None:
        against = _named(against, values, by)
    elif len(values) > MOST_VALUES:
        raise FarmError(
            f"{by} takes {len(values):,} values, too many to compare two by two. Search a short list of them."
        )
    contexts: dict[tuple[bool, str], dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for name, trial in zip(names, having, strict=True):
        if trial["status"] != FAILED:
            contexts[False, _context(trial, [by])][name].append(trial)
            # Backbones also pair up where each ran at the size that it was trained at.
            if by == "backbone" and trial["native_size"]:
                contexts[True, _context(trial, [by, "image_size"])][name].append(trial)
    found: dict[tuple[str, str], Matchup] = {}
    for (native, _), sides in contexts.items():
        for a, b in itertools.combinations(sorted(sides, key=lambda name: (name == against, name)), 2):
            paired = native and sides[a][0]["config"]["image_size"] == sides[b][0]["config"]["image_size"]
            if against in (None, b) and not paired:
                found.setdefault((a, b), Matchup(a, b)).tried.append((sides[a], sides[b]))
    if not found:
        raise FarmError(
            f"no two trials differ in {by} alone, so its effect cannot be told from that of the others. "
            "Search it with sampler: grid and linked to nothing, or compare two trials with --trial."
        )
    return [found[key] for key in sorted(found)]


def _complete(trials: list[Row]) -> list[str]:
    return [trial["trial_id"] for trial in trials if trial["status"] == COMPLETE]


def _names(values: list[Any]) -> list[str]:
    """Short where that keeps them apart."""
    short, exact = list(map(as_word, values)), list(map(str, values))
    return short if len(set(short)) == len(set(exact)) else exact


def _named(given: str, values: list[str], by: str) -> str:
    for value in values:
        try:
            if value == given or float(value) == float(given):
                return value
        except ValueError:
            continue
    raise FarmError(unknown(f"value of {by}", given, values))


def _context(trial: Row, ignored: list[str]) -> str:
    """All else about a trial. An option's own parameters go with the option."""
    settings = settings_of(trial).items()
    kept = {
        path: value
        for path, value in settings
        if not any(f"{path}.".startswith(f"{name}.") for name in ignored)
    }
    return json.dumps([trial["model"], kept], sort_keys=True)
