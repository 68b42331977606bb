"""The labelled samples of a run and their split."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from farm.cache import digest
from farm.data.split import SEALED
from farm.spec.leaks import AUGMENT_FIRST
from farm.spec.search import FOLDS_WITH_RUNGS


@dataclass(frozen=True)
class Task:
    """Arrays have one entry a sample."""

    labels: np.ndarray  # class indices; -1 where sealed, so that no trial can read them
    groups: np.ndarray
    fold: np.ndarray
    classes: tuple[str, ...]
    positive: int | None
    patients: np.ndarray | None = None
    leaks: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, samples: pa.Table, classes: tuple[str, ...], positive: str | None, leaks: Sequence[str] = ()
    ) -> Task:
        """From a run's `samples.parquet`."""
        fold = samples["fold"].fill_null(SEALED).to_numpy().astype(np.int64)
        indices = {name: index for index, name in enumerate(classes)}
        labels = np.array([indices[name] for name in samples["label"].to_pylist()])
        groups = np.unique(samples["group"].to_pylist(), return_inverse=True)[1]
        patients = None
        if "patient" in samples.column_names:
            # An image whose patient is unknown counts as a patient of its own.
            names = [name or f"\n{row}" for row, name in enumerate(samples["patient"].to_pylist())]
            patients = np.unique(names, return_inverse=True)[1]
        hidden = np.where(fold == SEALED, -1, labels)
        return cls(hidden, groups, fold, classes, indices.get(positive or ""), patients, tuple(leaks))

    @property
    def fingerprint(self) -> str:
        return digest(self.fold.tolist(), self.groups.tolist(), *self.leaks)

    @property
    def folds(self) -> int:
        return int(self.fold.max()) + 1

    @property
    def steering_folds(self) -> int:
        """How many folds, from the first, may guide a sampler. The rest can then judge what it found."""
        return max(1, min(FOLDS_WITH_RUNGS, self.folds - 1))

    @property
    def scored(self) -> np.ndarray:
        """The samples that some fold holds out."""
        return np.flatnonzero(self.fold >= 0)

    @property
    def sealed(self) -> np.ndarray:
        return np.flatnonzero(self.fold == SEALED)

    def leaked_views(self, fold: int) -> np.ndarray:
        """The held-out samples whose augmented views train: none, unless the spec asks for that leak."""
        held = self.split(fold)[1]
        return held if AUGMENT_FIRST in self.leaks else held[:0]

    def patients_of(self, rows: np.ndarray) -> np.ndarray | None:
        return None if self.patients is None else self.patients[rows]

    def split(self, fold: int) -> tuple[np.ndarray, np.ndarray]:
        """The samples that train, and those held out. Past the last fold, all unsealed samples train."""
        return np.flatnonzero((self.fold != fold) & (self.fold != SEALED)), np.flatnonzero(self.fold == fold)
