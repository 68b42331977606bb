"""What predictions are scored against."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False)
class Truth:
    """Arrays have one entry an image. Groups are numbered from 0, and index the rows of weights."""

    labels: np.ndarray
    classes: int
    positive: int | None
    groups: np.ndarray
    patients: np.ndarray | None = None
    absent: tuple[int, ...] = ()  # classes that the model knows and this data set does not have

    @property
    def present(self) -> list[int]:
        return [label for label in range(self.classes) if label not in self.absent]

    @property
    def judged(self) -> list[int]:
        """The classes whose values are averaged."""
        return self.present if self.positive is None else [self.positive]

    @cached_property
    def sizes(self) -> np.ndarray:
        """Images of each class in each group, (classes, groups)."""
        return tally(self.labels, self.classes, self.groups, int(self.groups.max()) + 1)

    @property
    def whole(self) -> np.ndarray:
        """Weights that count each group once, (groups, 1)."""
        return np.ones((self.sizes.shape[1], 1))

    def take(self, rows: np.ndarray) -> Truth:
        """Some of the images, with their groups numbered afresh."""
        return replace(
            self,
            labels=self.labels[rows],
            groups=numbered(self.groups[rows]),
            patients=None if self.patients is None else self.patients[rows],
        )

    @cached_property
    def diagnoses(self) -> Truth:
        """One entry a patient, who has the positive class if any image has, or else their commonest."""
        order, starts, images = self._by_patient
        owners = np.repeat(np.arange(len(starts)), images)
        counts = tally(self.labels[order], self.classes, owners, len(starts))
        labels = counts.argmax(0)
        if self.positive is not None:
            labels[counts[self.positive] > 0] = self.positive
        return Truth(labels, self.classes, self.positive, self.groups[order[starts]], absent=self.absent)

    def patient_means(self, values: np.ndarray) -> np.ndarray:
        """From (models, images, columns) to (models, patients, columns), in the order of `diagnoses`."""
        order, starts, images = self._by_patient
        return np.add.reduceat(values[:, order], starts, axis=1, dtype=np.float64) / images[:, None]

    @cached_property
    def _by_patient(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        assert self.patients is not None
        order = np.argsort(self.patients, kind="stable")
        _, starts, images = np.unique(self.patients[order], return_index=True, return_counts=True)
        return order, starts, images


def numbered(values: np.ndarray | list[str]) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]


def numbered_patients(names: Sequence[str | None]) -> np.ndarray:
    """An image whose patient is unknown counts as a patient of its own."""
    return numbered([name or f"\n{row}" for row, name in enumerate(names)])


def tally(
    rows: np.ndarray, height: int, columns: np.ndarray, width: int, values: np.ndarray | None = None
) -> np.ndarray:
    """How often each pair of a row and a column occurs, or the sum of its values, (height, width)."""
    return np.bincount(rows * width + columns, values, height * width).reshape(height, width)


def weighted(tables: list[np.ndarray], weights: np.ndarray) -> np.ndarray:
    """From a (rows, groups) table for each model to its weighted sums, (models, rows, weightings)."""
    # Resamples are bytes. They are widened a few groups at a time, and single precision is enough.
    real = np.result_type(weights.dtype, np.float32)
    stacked, step = np.concatenate(tables, dtype=real), max(1, (1 << 20) // weights.shape[1])
    sums = np.zeros((len(stacked), weights.shape[1]))
    for start in range(0, stacked.shape[1], step):
        some = stacked[:, start : start + step]
        sums += some @ weights[start : start + some.shape[1]].astype(real, copy=False)
    return sums.reshape(len(tables), -1, weights.shape[1])
