"""Checking a spec's backbones and getting their weights, before any trial."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from farm.cache import Cache
from farm.errors import FarmError, Key, SettingError
from farm.models.catalog import Backbone, Weights, describe, pretrained_weights
from farm.spec.models import NATIVE, PRETRAINED
from farm.spec.search import Search
from farm.spec.space import Fixed, leaves


@dataclass
class Backbones:
    """The backbones and weights that a sweep uses, each looked up once."""

    cache: Cache
    _described: dict[tuple[str, int | None], Backbone] = field(default_factory=dict)
    _weights: dict[tuple[str, str], Weights] = field(default_factory=dict)

    def describe(self, name: str, size: object) -> Backbone:
        key = (name, size if isinstance(size, int) else None)
        if key not in self._described:
            self._described[key] = describe(*key, self.cache)
        return self._described[key]

    def weights(self, name: str, file: str) -> Weights:
        if (name, file) not in self._weights:
            path = pretrained_weights(self.describe(name, NATIVE)) if file == PRETRAINED else Path(file)
            self._weights[name, file] = Weights.of(path)
        return self._weights[name, file]

    def check(self, search: Search) -> None:
        """Refuse a backbone that does not exist, or cannot take a size or a depth of the search."""
        for name, key in _extremes(search, "backbone"):
            for size, at in [(NATIVE, key), *_extremes(search, "image_size")]:
                try:
                    backbone = self.describe(str(name), size)
                except FarmError as error:
                    raise SettingError(at, str(error)) from None
            for depth, at in _extremes(search, "unfreeze"):
                if isinstance(depth, int) and depth > backbone.stages:
                    raise SettingError(at, f"{name} has only {backbone.stages} stages. Use fewer, or 'all'.")

    def fetch(self, search: Search) -> None:
        """Get every weights file now, so that none is found missing halfway."""
        for name, key in _extremes(search, "backbone"):
            for file, _ in _extremes(search, f"backbone.{name}.weights"):
                try:
                    self.weights(str(name), str(file))
                except FarmError as error:
                    raise SettingError(key, str(error)) from None


def _extremes(search: Search, path: str) -> Iterator[tuple[object, Key]]:
    """The listed values of a parameter, also within phases, and the ends of its ranges."""
    for leaf in leaves(search.space):
        if leaf.path == path or (leaf.path.startswith("phases.") and leaf.path.endswith(f".{path}")):
            for value in [leaf.value] if isinstance(leaf, Fixed) else [leaf.low, leaf.high]:
                yield value, leaf.key
