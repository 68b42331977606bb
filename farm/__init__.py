"""A hyperparameter and benchmark farm for image classification."""

import pkgutil
from typing import TYPE_CHECKING, Any

from farm.errors import FarmError

if TYPE_CHECKING:
    from farm.api import leaderboard, plan, query, sweep
    from farm.run import Run, load_run

__all__ = ["FarmError", "Run", "leaderboard", "load_run", "plan", "query", "sweep"]

# Imported on first use, so that a command pays only for what it needs.
_HOMES = {
    "farm.api": ("leaderboard", "plan", "query", "sweep"),
    "farm.run": ("Run", "load_run"),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return pkgutil.resolve_name(f"{home}:{name}")
    raise AttributeError(f"module 'farm' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
