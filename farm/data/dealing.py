"""Dealing whole groups into parts, so that each part gets its share of every class."""

import numpy as np

from farm.data.selection import apportion

_ATTEMPTS = 20


def deal(counts: np.ndarray, shares: np.ndarray, random: np.random.Generator) -> np.ndarray | None:
    """Return each group's part, or None if no way was found to give every part every class.

    `counts` has shape (groups, classes) and `shares` has shape (parts,).
    """
    if np.count_nonzero(counts, axis=0).min() < len(shares):
        return None
    targets = np.outer(shares / shares.sum(), counts.sum(axis=0))
    for _ in range(_ATTEMPTS):
        parts = _cover(counts, len(shares), random)
        if parts is not None:
            _fill(parts, counts, targets, random)
            return parts
    return None


def _cover(counts: np.ndarray, size: int, random: np.random.Generator) -> np.ndarray | None:
    """Give each part one group of each class, rarest class first. The other groups get -1."""
    parts = np.full(len(counts), -1)
    held = np.zeros((size, counts.shape[1]), bool)
    # A group that is a large share of some class would swamp a small part, so it is the last resort.
    heavy = (counts / counts.sum(axis=0)).max(axis=1) > 0.5 / size
    order = np.lexsort((random.random(len(counts)), heavy))
    for label in np.argsort(np.count_nonzero(counts, axis=0), kind="stable"):
        lacking = random.permutation(np.flatnonzero(~held[:, label]))
        free = order[(counts[order, label] > 0) & (parts[order] < 0)][: len(lacking)]
        if len(free) < len(lacking):
            return None
        parts[free] = lacking
        held[lacking] |= counts[free] > 0
    return parts


def _fill(parts: np.ndarray, counts: np.ndarray, targets: np.ndarray, random: np.random.Generator) -> None:
    held = np.zeros_like(targets)
    np.add.at(held, parts[parts >= 0], counts[parts >= 0])
    sizes = counts.sum(axis=1)
    # Large groups go first so that small ones can even things out. The jitter makes seeds differ.
    several = np.flatnonzero((parts < 0) & (sizes > 1))
    for group in several[np.argsort(-sizes[several] * random.lognormal(0, 0.7, len(several)))]:
        # The growth of the chi-squared distance from the targets.
        parts[group] = ((held + counts[group] / 2) / targets @ counts[group]).argmin()
        held[parts[group]] += counts[group]
    for label in range(counts.shape[1]):
        singles = random.permutation(np.flatnonzero((parts < 0) & (counts[:, label] > 0)))
        if len(singles):
            # Ties go to the parts with the fewest images of any class.
            order = np.argsort(held.sum(axis=1) / targets.sum(axis=1), kind="stable")
            quotas = apportion(len(singles), np.maximum(targets - held, 0)[order, label])
            parts[singles] = np.repeat(order, quotas)
            held[order, label] += quotas
