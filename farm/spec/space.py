"""A search space: counting it, walking it, drawing from it, and finding a stored point in it.

A point is a flat mapping from dotted paths to values, such as
`{"classifier": "logistic", "classifier.logistic.C": 0.01}`. Parameters of options that were not
chosen are absent.
"""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, Protocol

from farm.errors import Key
from farm.spec.parts import Value

Config = dict[str, Value]


class Chooser(Protocol):
    """Makes the decisions that pick one point."""

    def option(self, choice: Choice) -> int: ...

    def number(self, span: Range) -> float: ...


@dataclass(frozen=True)
class Fixed:
    path: str
    value: Value
    key: Key = ()
    # A stored point may spell this value otherwise, as it does a size that the backbone decides.
    loose: bool = False


@dataclass(frozen=True)
class Range:
    path: str
    name: str
    key: Key
    low: float
    high: float
    log: bool = False
    whole: bool = False


@dataclass(frozen=True)
class Choice:
    name: str
    options: tuple[Space, ...]

    @property
    def ordered(self) -> bool:
        """Whether the options are numbers in order, so that a sampler may treat neighbours as alike."""
        values = [option.value for option in self.options if isinstance(option, Fixed)]
        numbers = [value for value in values if isinstance(value, int | float)]
        return len(numbers) == len(self.options) > 2 and sorted(numbers) in (numbers, numbers[::-1])


@dataclass(frozen=True)
class Product:
    factors: tuple[Space, ...]


Space = Fixed | Range | Choice | Product


def count(space: Space) -> float:
    """The number of combinations: an int, or infinity if there is a range of real numbers."""
    match space:
        case Fixed():
            return 1
        case Range():
            return int(space.high - space.low) + 1 if space.whole else math.inf
        case Choice():
            return sum(map(count, space.options))
        case Product():
            return math.prod(map(count, space.factors))


def leaves(space: Space) -> Iterator[Fixed | Range]:
    if isinstance(space, Fixed | Range):
        yield space
    else:
        for child in space.options if isinstance(space, Choice) else space.factors:
            yield from leaves(child)


def branches(space: Space) -> tuple[Space, ...]:
    """Each entry of `linked` as a space of its own, or else the whole."""
    return space.options if isinstance(space, Choice) else (space,)


def extremes(space: Space, path: str) -> Iterator[tuple[Any, Key]]:
    """The listed values of a parameter and the ends of its ranges, with their keys. `*` is a wildcard."""
    for leaf in leaves(space):
        if fnmatchcase(leaf.path, path):
            for value in [leaf.value] if isinstance(leaf, Fixed) else [leaf.low, leaf.high]:
                yield value, leaf.key


def points(space: Space) -> Iterator[Config]:
    """Every point of a finite space, lazily. The first factor of a product changes slowest."""
    match space:
        case Fixed():
            yield {space.path: space.value}
        case Range():
            for value in range(int(space.low), int(space.high) + 1):
                yield {space.path: value}
        case Choice():
            yield from itertools.chain.from_iterable(map(points, space.options))
        case Product(factors=()):
            yield {}
        case Product():
            for first in points(space.factors[0]):
                yield from (first | rest for rest in points(Product(space.factors[1:])))


def draw(space: Space, chooser: Chooser) -> Config:
    match space:
        case Fixed():
            return {space.path: space.value}
        case Range():
            return {space.path: chooser.number(space)}
        case Choice():
            return draw(space.options[chooser.option(space)], chooser)
        case Product():
            return {path: value for factor in space.factors for path, value in draw(factor, chooser).items()}


def find(
    space: Space, stored: Mapping[str, Value]
) -> Iterator[tuple[Config, list[tuple[Choice | Range, float]]]]:
    """The points that agree with a stored configuration, each with the decisions that lead to it."""
    match space:
        case Fixed():
            if space.loose or stored.get(space.path) == space.value:
                yield {space.path: space.value}, []
        case Range():
            value = stored.get(space.path)
            if isinstance(value, int | float) and space.low <= value <= space.high:
                yield {space.path: value}, [(space, value)]
        case Choice():
            for index, option in enumerate(space.options):
                yield from ((point, [(space, index), *made]) for point, made in find(option, stored))
        case Product():
            for found in itertools.product(*(find(factor, stored) for factor in space.factors)):
                point = {path: value for part, _ in found for path, value in part.items()}
                yield point, [decision for _, made in found for decision in made]


def parameters_of(config: Mapping[str, Value], prefix: str) -> Config:
    """The values under `prefix`, by their own names."""
    start = f"{prefix}."
    return {path.removeprefix(start): value for path, value in config.items() if path.startswith(start)}


def chosen(config: Mapping[str, Value], axis: str) -> tuple[str, Config]:
    """The option taken on an axis, and its parameters."""
    name = str(config[axis])
    return name, parameters_of(config, f"{axis}.{name}")
