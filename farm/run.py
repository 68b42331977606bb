"""A run folder, for use from Python."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from farm.store.folder import RunFolder

if TYPE_CHECKING:
    import pandas as pd


class Run:
    """Each table is read afresh when it is asked for, so a running sweep can be watched."""

    def __init__(self, path: Path) -> None:
        self.path, self.folder = path, RunFolder(path)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @property
    def facts(self) -> dict[str, Any]:
        """The contents of `run.json`."""
        return self.folder.facts

    @property
    def classes(self) -> list[str]:
        """In the order of the predicted probabilities."""
        return self.facts["classes"]

    @property
    def leaderboard(self) -> "pd.DataFrame":
        return self.folder.table("leaderboard").to_pandas()

    @property
    def trials(self) -> "pd.DataFrame":
        return self.folder.table("trials").to_pandas()

    @property
    def curves(self) -> "pd.DataFrame":
        return self.folder.table("curves").to_pandas()

    @property
    def predictions(self) -> "pd.DataFrame":
        return self.folder.table("predictions").to_pandas()

    @property
    def samples(self) -> "pd.DataFrame":
        return self.folder.table("samples").to_pandas()

    def query(self, sql: str) -> "pd.DataFrame":
        from farm.store.sql import run_query

        return run_query(self.folder, sql).to_pandas()


def load_run(path: str | os.PathLike[str]) -> Run:
    return Run(Path(path).expanduser())
