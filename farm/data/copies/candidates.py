"""Pairs of images that are worth comparing."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Candidates:
    one: np.ndarray
    other: np.ndarray
    score: np.ndarray  # higher is likelier
    pose: np.ndarray  # how the two seem to lie; its meaning is the proposer's

    @classmethod
    def none(cls) -> Candidates:
        return cls(*(np.zeros(0, np.int64) for _ in range(4)))

    def take(self, rows: np.ndarray) -> Candidates:
        return Candidates(self.one[rows], self.other[rows], self.score[rows], self.pose[rows])

    def merged(self, more: Candidates, keep: int) -> Candidates:
        """Each `one`'s best `keep` others, each in its best pose, sorted by `one` and then best first."""
        both = Candidates(*(np.concatenate([vars(self)[name], vars(more)[name]]) for name in vars(self)))
        both = both.take(np.lexsort((-both.score, both.one)))
        both = both.take(np.sort(np.unique(both.one << 32 | both.other, return_index=True)[1]))
        return both.take(np.arange(len(both.one)) - np.searchsorted(both.one, both.one) < keep)
