"""SQL over the tables of one run, or of several."""

import re
from collections.abc import Sequence
from typing import Any

import duckdb
import pyarrow as pa

from farm.errors import FarmError
from farm.store.folder import TABLES, RunFolder

RUNS = "runs"
_RUN_COLUMNS = {
    "run": "VARCHAR",
    "path": "VARCHAR",
    "data": "VARCHAR",
    "metric": "VARCHAR",
    "winner": "VARCHAR",
    "raw": "DOUBLE",
    "corrected": "DOUBLE",
    "test": "DOUBLE",
    "test_looks": "INTEGER",
}


def run_query(folders: RunFolder | Sequence[RunFolder], sql: str) -> pa.Table:
    """With several runs, each table holds the rows of all, and its first column, `run`, says whose."""
    runs = named([folders] if isinstance(folders, RunFolder) else folders)
    # DuckDB would otherwise download an extension whenever a query names one of its functions.
    with duckdb.connect(
        config={"autoinstall_known_extensions": False, "python_enable_replacements": False}
    ) as db:
        words = set(re.findall(r"\w+", sql.lower()))
        try:
            for name in (name for name in (*TABLES, RUNS) if {name, "tables"} & words):
                if len(runs) == 1 and name != RUNS:
                    db.register(name, _Stream(next(iter(runs.values())).table(name)))
                else:
                    db.execute(f"CREATE VIEW {name} AS {_stacked(db, name, runs)}")
            result = db.sql(sql)
            if result is None:
                raise FarmError("the query returns no rows. Start it with SELECT.")
            return result.to_arrow_table()
        except duckdb.Error as error:
            cause = (
                str(error).split("\nDid you mean")[0] if isinstance(error, duckdb.CatalogException) else error
            )
            raise FarmError(
                f"{cause}\nThe tables are {', '.join([*TABLES, RUNS])}. Put double quotes around a column "
                'whose name has dots, as in "classifier.logistic.C".'
            ) from None


def named(folders: Sequence[RunFolder]) -> dict[str, RunFolder]:
    """Each run by the name of its folder or, where two share one, by its path as given."""
    paths = [folder.path.resolve() for folder in folders]
    if not paths:
        raise FarmError("name at least one run folder.")
    if twice := [path for path in paths if paths.count(path) > 1]:
        raise FarmError(f"{twice[0]} is named twice, which would double its rows. Name it once.")
    names = [path.name for path in paths]
    return dict(
        zip(
            names if len(set(names)) == len(names) else (str(each.path) for each in folders),
            folders,
            strict=True,
        )
    )


def differences(folders: Sequence[RunFolder]) -> list[str]:
    """What keeps these runs' scores from being trusted, or compared with the first's, a sentence each."""
    (first, one), *others = named(folders).items()
    notes = [f"{name}: {run.leak_warning}" for name, run in named(folders).items() if run.leak_warning]
    for name, other in others:
        both = f"{first} and {name}"
        if one.facts["data_fingerprint"] != other.facts["data_fingerprint"]:
            notes.append(f"{both} have different data: neither scores nor sample ids are comparable.")
        elif not one.table("samples", ["group", "fold"]).equals(other.table("samples", ["group", "fold"])):
            notes.append(
                f"{both} have the same data but different splits: part of any gap is the split's, and one "
                "may train on what the other seals."
            )
        for fact, problem in [
            ("positive", "have different positive classes"),
            ("metric", "rank by different metrics"),
        ]:
            if None not in (values := [each.facts[fact] for each in (one, other)]) and values[0] != values[1]:
                notes.append(f"{both} {problem}: {values[0]} and {values[1]}.")
    return notes


def _stacked(db: duckdb.DuckDBPyConnection, name: str, runs: dict[str, RunFolder]) -> str:
    if name == RUNS:
        return " UNION ALL ".join(_run_row(*run) for run in runs.items())
    selects = []
    for number, (run, folder) in enumerate(runs.items()):
        table = folder.table(name)
        # A table of labels may have a `run` of its own.
        columns = [f"table_{each}" if each.lower() == "run" else each for each in table.column_names]
        db.register(f"_{name}_{number}", _Stream(table.rename_columns(columns)))
        selects.append(f"SELECT {_literal(run)} AS run, * FROM _{name}_{number}")
    return " UNION ALL BY NAME ".join(selects)


class _Stream:
    """Given a table itself, DuckDB imports `pyarrow.dataset` and with it pandas, which is slow."""

    def __init__(self, table: pa.Table) -> None:
        self.table = table

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.table.__arrow_c_stream__(requested_schema)


def _run_row(name: str, folder: RunFolder) -> str:
    summary = folder.summary()
    scores = [(summary[kind] or {}).get(summary["metric"]) for kind in ("raw", "corrected", "test")]
    facts = [name, str(folder.path), folder.facts["data_fingerprint"], summary["metric"], summary["winner"]]
    cells = zip([*facts, *scores, summary["test_looks"]], _RUN_COLUMNS.items(), strict=True)
    return "SELECT " + ", ".join(
        f'{_literal(value)}::{kind} AS "{column}"' for value, (column, kind) in cells
    )


def _literal(value: Any) -> str:
    return "NULL" if value is None else "'" + str(value).replace("'", "''") + "'"
