"""Checking a spec's backbones and getting their weights, before any trial."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from farm.cache import Cache
from farm.errors import FarmError, SettingError
from farm.models.catalog import Backbone, Weights, describe, pretrained_weights, random_weights
from farm.spec.models import NATIVE, PRETRAINED, RANDOM
from farm.spec.search import Search
from farm.spec.space import branches, extremes


@dataclass
class Backbones:
    """The backbones and weights that a sweep uses, each looked up once."""

    cache: Cache
    _described: dict[tuple[str, int | None], Backbone] = field(default_factory=dict)
    _weights: dict[tuple[object, ...], Weights] = field(default_factory=dict)

    _own: dict[str, Weights] = field(default_factory=dict)

    def describe(self, name: str, size: object) -> Backbone:
        key = (name, size if isinstance(size, int) else None)
        if key not in self._described:
            self._described[key] = describe(*key, self.cache)
        return self._described[key]

    def weights(self, backbone: Backbone, file: str, seed: int) -> Weights:
        if file not in (PRETRAINED, RANDOM):
            own = self.own(file)
            assert own  # reading the spec has found it
            return own
        key = (backbone.name, (seed, backbone.size) if file == RANDOM else None)
        if key not in self._weights:
            path = (
                random_weights(backbone, seed, self.cache) if file == RANDOM else pretrained_weights(backbone)
            )
            self._weights[key] = Weights.of(path)
        return self._weights[key]

    def own(self, file: str) -> Weights | None:
        """A user's weights file, or None if it is gone."""
        if file not in self._own and Path(file).is_file():
            self._own[file] = Weights.of(Path(file))
        return self._own.get(file)

    def own_files(self) -> dict[str, str]:
        """Those read so far, by digest."""
        return {weights.digest: file for file, weights in self._own.items()}

    def published(self) -> dict[str, Path]:
        """The pretrained weights fetched so far, by backbone."""
        return {str(name): weights.path for (name, seed), weights in self._weights.items() if seed is None}

    def check(self, search: Search) -> None:
        """Refuse a backbone that does not exist, or cannot take a size or a depth of the search."""
        for space in branches(search.space):
            for name, key in extremes(space, "backbone"):
                for size, at in [(NATIVE, key), *extremes(space, "image_size")]:
                    try:
                        stages = self.describe(name, size).stages
                    except FarmError as error:
                        raise SettingError(at, str(error)) from None
                for path, most, cure in (
                    ("*unfreeze", stages, "all"),
                    ("attention.*.stage", stages - 1, "last"),
                ):
                    for number, at in extremes(space, path):
                        if isinstance(number, int) and number > most:
                            raise SettingError(
                                at, f"{name} has only {stages} stages. Use up to {most}, or '{cure}'."
                            )

    def fetch(self, searches: Iterable[Search]) -> None:
        """Get every weights file now, and name all that cannot be had."""
        missing: dict[str, SettingError] = {}
        for search in searches:
            for name, key in extremes(search.space, "backbone"):
                for file, _ in extremes(search.space, f"backbone.{name}.weights"):
                    try:
                        if file != RANDOM and name not in missing:
                            self.weights(self.describe(name, NATIVE), file, 0)
                    except FarmError as error:
                        missing[name] = SettingError(key, str(error))
        if missing:
            first, others = next(iter(missing.values())), ", ".join(list(missing)[1:])
            raise SettingError(first.key, first.problem + f" The same goes for {others}." * bool(others))
