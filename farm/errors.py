"""Mistakes that a user can put right."""

import difflib
from collections.abc import Iterable

Key = tuple[str | int, ...]


class FarmError(Exception):
    """Gives the cause and the cure. The command line prints it without a traceback."""


class SettingError(FarmError):
    """A mistake at one key of a spec. `Source.locating` adds the file and the line."""

    def __init__(self, key: Key, problem: str) -> None:
        super().__init__(key, problem)
        self.key, self.problem = key, problem

    def __str__(self) -> str:
        place = ".".join(part for part in self.key if isinstance(part, str))
        return f"{place}: {self.problem}" if place else self.problem


def unknown(kind: str, name: object, valid: Iterable[str]) -> str:
    """Say that `name` is no valid `kind`, and offer the nearest name that is."""
    names = {option.lower(): option for option in valid}
    problem = f"unknown {kind} {name!r}."
    if nearest := difflib.get_close_matches(str(name).lower(), names, n=1):
        return f"{problem} Did you mean {names[nearest[0]]!r}?"
    return f"{problem} Choose from: {', '.join(names.values())}." if 0 < len(names) <= 30 else problem


def reason(error: BaseException) -> str:
    error = getattr(error, "cause", None) or error  # Ray wraps the errors of other processes
    text = " ".join(str(error).split())[:1000]
    return text if isinstance(error, FarmError) else f"{type(error).__name__}: {text}"
