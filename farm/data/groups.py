"""Groups of images, each named by the number of its first member."""

from collections.abc import Iterable

import numpy as np


def join(firsts: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Merge the groups of `left[i]` and `right[i]` for every i."""
    firsts = firsts.copy()
    while (firsts[left] != firsts[right]).any():
        one, other = firsts[left], firsts[right]
        np.minimum.at(firsts, np.maximum(one, other), np.minimum(one, other))
        while (firsts[firsts] != firsts).any():
            firsts = firsts[firsts]
    return firsts


def firsts_of(names: Iterable[str | None]) -> np.ndarray:
    """Group equal names. One that is missing stands alone."""
    firsts: dict[str, int] = {}
    return np.array([firsts.setdefault(name, i) if name else i for i, name in enumerate(names)])


def class_counts(groups: np.ndarray, labels: np.ndarray, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """How many samples of each class each group has, with shape (groups, classes), and each sample's row."""
    names, rows = np.unique(groups, return_inverse=True)
    counts = np.zeros((len(names), classes), np.int32)
    np.add.at(counts, (rows, labels), 1)
    return counts, rows
