"""The rows that the tables of parts are made of.

A row names its code by import path, so a spec is validated without importing torch or scikit-learn,
and a user's own part is a row like any other.
"""

import importlib
import inspect
import math
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from farm.cache import digest, file_digest
from farm.errors import FarmError, unknown

Value = bool | int | float | str | list[int] | None


@dataclass(frozen=True)
class Parameter:
    """One setting: a number within bounds, a flag, one of some words, or a list of numbers."""

    default: Value
    help: str
    kind: type | None = None
    low: float = 0
    high: float = math.inf
    above: bool = False  # `low` itself is refused
    below: bool = False  # `high` itself is refused
    odd: bool = False
    words: tuple[str, ...] = ()
    many: bool = False

    @property
    def rule(self) -> str:
        """What is accepted, as a phrase."""
        if self.kind is bool:
            return "true or false"
        if self.kind is str:
            return "text"
        if self.kind is None:
            return ", ".join(self.words)
        noun = "an odd number" if self.odd else "a whole number" if self.kind is int else "a number"
        bounds = f"{'above' if self.above else 'from'} {self.low:g}"
        if self.high < math.inf:
            bounds += f" {'and below' if self.below else 'up to'} {self.high:.10g}"
        return " or ".join([f"{noun} {bounds}{', or a list of them' * self.many}", *self.words])

    def check(self, value: object) -> Value:
        """Return the value in its one spelling, or raise `ValueError`."""
        if self.many:
            items = [] if value in (None, "none") else value if isinstance(value, list) else [value]
            return [int(self._check_number(item)) for item in items]
        if value is None and "none" in self.words:
            return "none"
        if isinstance(value, str) and (value in self.words or self.kind is str):
            return value
        if self.kind is None:
            raise ValueError(unknown("value", value, self.words))
        if self.kind is bool and isinstance(value, bool | str):
            flags = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
            if str(value).lower() in flags:
                return flags[str(value).lower()]
        return self._check_number(value)

    def _check_number(self, value: object) -> float:
        if (
            self.kind in (int, float)
            and isinstance(value, int | float)
            and not isinstance(value, bool)
            and abs(value) < 1e300
            and (value > self.low if self.above else value >= self.low)
            and (value < self.high if self.below else value <= self.high)
            and (self.kind is float or value == int(value))
            and (not self.odd or value % 2 == 1)
        ):
            return int(value) if self.kind is int else float(value)
        quoted = isinstance(value, str) and value.replace(".", "", 1).isdecimal()
        raise ValueError(
            f"{value!r} is not {self.rule}.{' Write it with no quotes or leading zeros.' * quoted}"
        )


@dataclass(frozen=True)
class Part:
    """One option on an axis. `target` is `module:name`; it is called with the parameters as keywords."""

    help: str
    target: str = ""
    parameters: Mapping[str, Parameter] = field(default_factory=dict)

    def load(self) -> Any:
        return pkgutil.resolve_name(self.target)


def source_digest(import_path: str) -> str:
    """A digest of the module that names a user's own part and of the one that defines it."""
    try:
        modules = [
            importlib.import_module(import_path.split(":")[0]),
            inspect.getmodule(Part("", import_path).load()),
        ]
    except Exception as error:  # importing runs the user's code
        hint = " Install it, or add its folder to PYTHONPATH." * isinstance(error, ImportError)
        raise FarmError(f"cannot import {import_path}: {str(error).rstrip('.')}.{hint}") from None
    return digest(
        [file_digest(Path(file)) for module in modules if (file := getattr(module, "__file__", None))]
    )


def is_import_path(name: str) -> bool:
    return ":" in name


def find_part(table: Mapping[str, Part], name: str) -> Part:
    return Part("your own", name) if is_import_path(name) else table[name]
