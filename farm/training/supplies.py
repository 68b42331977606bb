"""Where a trial gets its pixels and weights, and keeps work that other trials can use."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from safetensors.numpy import load_file, save_file

from farm.cache import Cache
from farm.data.dataset import Dataset
from farm.data.preprocess import Preparation
from farm.models.catalog import Weights

Arrays = dict[str, np.ndarray]


class Supplies(Protocol):
    def pixels(self, preparation: Preparation) -> Path:
        """A `.npy` file of uint8, of shape (samples, size, size, channels)."""

    def weights(self, weights: Weights) -> Path: ...

    def find(self, key: str) -> Path | None:
        """The file that `keep` wrote for this key, in any trial."""

    def keep(self, key: str, arrays: Arrays) -> None: ...

    def claim(self, key: str) -> bool:
        """Whether this trial should do the work. False if another has done it or is at it."""

    def accelerated(self, function: Callable[..., Arrays], *arguments: Any) -> Arrays:
        """Call a function where a GPU is, if there is one."""


class LocalSupplies:
    """Supplies for trials that run one at a time, beside the data."""

    def __init__(self, dataset: Dataset, cache: Cache) -> None:
        self.dataset, self.cache = dataset, cache

    def pixels(self, preparation: Preparation) -> Path:
        return self.dataset.pixels(preparation, self.cache)

    def weights(self, weights: Weights) -> Path:
        return weights.path

    def find(self, key: str) -> Path | None:
        return self.cache.find(_entry(key))

    def keep(self, key: str, arrays: Arrays) -> None:
        with self.cache.writing(_entry(key)) as draft:
            save_file({name: np.ascontiguousarray(array) for name, array in arrays.items()}, draft)

    def claim(self, key: str) -> bool:
        return self.find(key) is None

    def accelerated(self, function: Callable[..., Arrays], *arguments: Any) -> Arrays:
        return function(*arguments)


def recall(supplies: Supplies, key: str) -> Arrays | None:
    path = supplies.find(key)
    return load_file(path) if path else None


def _entry(key: str) -> str:
    return f"arrays/{key}.safetensors"
