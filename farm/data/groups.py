"""Groups of images, each named by the number of its first member."""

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
