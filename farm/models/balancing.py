"""Evening out the classes by adding rows."""

import numpy as np


def even_out(labels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Every row, and repeats of the rarer classes until all are as large as the largest."""
    counts = np.bincount(labels)
    members = (np.flatnonzero(labels == label) for label in range(len(counts)))
    return np.concatenate([np.resize(random.permutation(rows), counts.max()) for rows in members])


def topping_up(labels: np.ndarray, spare: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The rows of `spare` labels that bring each class of `labels` up to the largest."""
    counts = np.bincount(labels)
    members = (np.flatnonzero(spare == label) for label in range(len(counts)))
    return np.concatenate(
        [
            np.resize(random.permutation(rows), short)
            for rows, short in zip(members, counts.max() - counts, strict=True)
        ]
    )
