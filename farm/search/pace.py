"""How long a search's trials take, and how long the rest will."""

import time
from collections import deque
from collections.abc import Sequence
from statistics import fmean, median

from farm.store.schema import Row

Underway = tuple[Sequence[Row], int]  # a running trial's curve so far, and the most steps that it can take


class Pace:
    def __init__(self) -> None:
        self.finished, self.seconds = 0, 0.0
        self._ends: deque[float] = deque(maxlen=100)

    def add(self, seconds: float) -> None:
        self.finished += 1
        self.seconds += seconds
        self._ends.append(time.monotonic())

    def seconds_left(self, underway: Sequence[Underway], wanted: int, slots: int) -> float | None:
        """None until there is something to go by."""
        ends, trials = self._ends, wanted + len(underway)
        if len(ends) == ends.maxlen:  # with this many, their rate also shows the time between trials
            return trials * (ends[-1] - ends[0]) / (len(ends) - 1)
        whole, remaining = [], []
        for curve, steps in underway:
            if curve:
                step = median(row["seconds"] for row in curve[-9:])
                whole.append(step * steps)
                remaining.append(step * (steps - len(curve)))
        work = sum(remaining)
        if unmeasured := trials - len(remaining):
            if not self.finished and not whole:
                return None
            work += unmeasured * (self.seconds / self.finished if self.finished else fmean(whole))
        return max([work / min(slots, max(1, trials)), *remaining])
