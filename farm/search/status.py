"""How far a sweep has come, for a display to show."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from farm.progress import Progress

if TYPE_CHECKING:
    from farm.store.schema import Record


@dataclass(frozen=True)
class SearchStatus:
    name: str
    budget: int | None  # None where only time limits it
    complete: int
    pruned: int
    failed: int
    running: int
    best: float | None
    seconds_left: float | None  # None until it has run for a step


@dataclass(frozen=True)
class Status:
    metric: str
    searches: list[SearchStatus]
    seconds_allowed: float = math.inf  # what is left of the sweep's budget


class SweepProgress(Progress):
    """Says nothing. The display overrides it."""

    def show(self, status: Status) -> None:
        """Called several times a second while trials run."""

    def stored(self, record: Record) -> None:
        """Called for each trial once it is safe on disk."""
