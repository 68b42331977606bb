"""A run folder, for use from Python."""

from __future__ import annotations  # or inspect.signature would need the names that only mypy imports

import os
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from farm.errors import FarmError
from farm.store.folder import RunFolder

if TYPE_CHECKING:
    import pandas as pd

TrialName = str | int | None  # an id, a rank or an ensemble's name; None is the winner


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
    def leaderboard(self) -> pd.DataFrame:
        return self.folder.table("leaderboard").to_pandas()

    @property
    def trials(self) -> pd.DataFrame:
        return self.folder.table("trials").to_pandas()

    @property
    def curves(self) -> pd.DataFrame:
        return self.folder.table("curves").to_pandas()

    @property
    def predictions(self) -> pd.DataFrame:
        return self.folder.table("predictions").to_pandas()

    @property
    def samples(self) -> pd.DataFrame:
        return self.folder.table("samples").to_pandas()

    @property
    def summary(self) -> dict[str, Any]:
        """The contents of `summary.json`: the winner, and its raw, corrected and test scores."""
        return self.folder.summary()

    def query(self, sql: str) -> pd.DataFrame:
        return query(self, sql)

    def compare(self, by: str | None = None, **options: Any) -> pd.DataFrame:
        """As `farm.compare`."""
        return compare(self, by, **options)

    def scores(self, trial: TrialName = None) -> pd.DataFrame:
        """Every metric of a row of the leaderboard, with intervals."""
        return self._detail("scores", trial)

    def per_class(self, trial: TrialName = None) -> pd.DataFrame:
        return self._detail("per_class", trial)

    def per_fold(self, trial: TrialName = None) -> pd.DataFrame:
        return self._detail("per_fold", trial)

    def confusion(self, trial: TrialName = None) -> pd.DataFrame:
        """Counts of images, with a row for each true class and a column for each answer."""
        return self._detail("confusion_table", trial)

    def members(self, trial: TrialName = None) -> pd.DataFrame:
        """The trials of an ensemble, and their weights."""
        return self._detail("members", trial)

    def _detail(self, name: str, trial: TrialName) -> pd.DataFrame:
        from farm.analysis import details

        table = getattr(details, name)(self.folder, details.find_row(self.folder, trial))
        return table.to_pandas().set_index(table.column_names[0])


RunLike = Run | str | os.PathLike[str]


def load_run(path: RunLike) -> Run:
    return path if isinstance(path, Run) else Run(Path(path).expanduser())


def leaderboard(run: RunLike, *, top: int | None = None) -> pd.DataFrame:
    """The complete trials and the ensembles of a run, best first."""
    if top is not None and top < 1:
        raise FarmError(f"top must be at least 1, not {top}.")
    return load_run(run).folder.table("leaderboard").slice(0, top).to_pandas()


def query(runs: RunLike | Iterable[RunLike], sql: str) -> pd.DataFrame:
    """Run DuckDB SQL over the tables of one run or several. Warns if their data or splits differ."""
    from farm.store.sql import differences, run_query

    folders = [
        load_run(run).folder for run in ([runs] if isinstance(runs, Run | str | os.PathLike) else runs)
    ]
    for note in differences(folders):
        warnings.warn(note, stacklevel=2)
    return run_query(folders, sql).to_pandas()


def compare(
    run: RunLike,
    by: str | None = None,
    *,
    trials: str | int | Sequence[str | int] = (),
    metric: str | None = None,
    against: object = None,
    search: str | None = None,
) -> pd.DataFrame:
    """Measure the paired effect of a parameter, compare two trials, or break one down by subgroup.

    Args:
        by: A parameter such as `optimizer`, or a column of the labels.
        trials: Two to compare or, with a column, the one to break down, by default the winner.
        metric: By default, the one that the run ranks on.
        against: Compare each value of the parameter with this one alone.
        search: Use this search's trials alone.

    What the command prints below its table is in the frame's `attrs["notes"]`.
    """
    from farm.analysis.compare import compare as compared
    from farm.analysis.configurations import as_word

    found = compared(
        load_run(run).folder,
        by=by,
        trials=[trials] if isinstance(trials, str | int) else trials,
        metric=metric,
        against=None if against is None else as_word(against),
        search=search,
    )
    frame = found.table.to_pandas()
    frame.attrs["notes"] = found.notes
    return frame
