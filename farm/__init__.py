"""A hyperparameter and benchmark farm for image classification."""

import pkgutil
from typing import TYPE_CHECKING, Any

from farm.errors import FarmError

if TYPE_CHECKING:
    from farm.api import plan, stop, sweep, test
    from farm.data.audit import audit
    from farm.data.starter import init
    from farm.inference.evaluation import evaluate
    from farm.inference.explanation import explain
    from farm.inference.exporting import export
    from farm.inference.model import Model, load_model, predict
    from farm.reporting.api import report
    from farm.run import Run, compare, leaderboard, load_run, query

__all__ = [
    "FarmError",
    "Model",
    "Run",
    "audit",
    "compare",
    "evaluate",
    "explain",
    "export",
    "init",
    "leaderboard",
    "load_model",
    "load_run",
    "plan",
    "predict",
    "query",
    "report",
    "stop",
    "sweep",
    "test",
]

# Imported on first use, so that a command pays only for what it needs.
_HOMES = {
    "farm.api": ("plan", "stop", "sweep", "test"),
    "farm.data.audit": ("audit",),
    "farm.data.starter": ("init",),
    "farm.inference.evaluation": ("evaluate",),
    "farm.inference.explanation": ("explain",),
    "farm.inference.exporting": ("export",),
    "farm.inference.model": ("Model", "load_model", "predict"),
    "farm.reporting.api": ("report",),
    "farm.run": ("Run", "compare", "leaderboard", "load_run", "query"),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return pkgutil.resolve_name(f"{home}:{name}")
    raise AttributeError(f"module 'farm' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
