"""`farm leaderboard` and `farm query`."""

import json
import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from farm.cli.formats import Format, Score, as_text, print_rows, print_table

if TYPE_CHECKING:
    import pyarrow as pa

    from farm.store.folder import RunFolder

RunArgument = Annotated[Path, typer.Argument(metavar="RUN", help="A run folder, such as runs/busi.")]
FormatOption = Annotated[Format, typer.Option(help="csv and json hold every column at full precision.")]
ROWS_ON_SCREEN = 20


def leaderboard(
    run: RunArgument,
    top: Annotated[
        int | None, typer.Option(min=1, help="Rows to show. [default: 20 in a table, else all]")
    ] = None,
    format: FormatOption = Format.table,
) -> None:
    """Show a run's complete trials, best first."""
    from farm.store.folder import RunFolder

    print_leaderboard(RunFolder(run), top or (ROWS_ON_SCREEN if format is Format.table else None), format)


def query(
    run: RunArgument,
    sql: Annotated[str, typer.Argument(metavar="SQL", help="Such as: SELECT * FROM leaderboard LIMIT 3")],
    format: FormatOption = Format.table,
) -> None:
    """Run DuckDB SQL over a run's leaderboard, trials, curves, predictions and samples."""
    from farm.store.folder import RunFolder
    from farm.store.sql import run_query

    print_table(run_query(RunFolder(run), sql), format)


def print_leaderboard(folder: "RunFolder", top: int | None, format: Format) -> None:
    board = folder.table("leaderboard")
    if not format.for_people:
        print_table(board.slice(0, top), format)
        return
    metrics = list(dict.fromkeys([folder.facts["metric"], "auc", "accuracy", "sensitivity", "specificity"]))
    varied, rows = _varied(board), board.slice(0, top).to_pylist()
    cells = [
        [
            row["rank"],
            row["trial_id"],
            row["search"],
            _settings(row, varied),
            *(Score(row[name]) for name in metrics),
        ]
        for row in rows
    ]
    print_rows(["rank", "trial", "search", "configuration", *metrics], cells, format)
    from farm.display import printable

    notes = "\n".join(_footnotes(folder, len(rows), len(board)))
    print(f"\n{printable(notes)}", file=sys.stdout if format is Format.table else sys.stderr)


def _varied(board: "pa.Table") -> list[str]:
    """The parameters that tell some trials apart from others of the same kind of model."""
    parameters = json.loads(board.schema.metadata[b"parameters"])
    models = board["model"].to_pylist()
    varied = []
    for name in parameters:
        values = zip(models, board[name].to_pylist(), strict=True)
        distinct = {(model, repr(value)) for model, value in values if value is not None}
        if len(distinct) > len({model for model, _ in distinct}):
            varied.append(name)
    return varied


def _settings(row: dict[str, Any], varied: list[str]) -> str:
    def own(axis: str) -> list[str]:
        names = (name for name in varied if name.startswith(f"{axis}.") and row[name] is not None)
        short = {name: name.removeprefix(f"{axis}.").removeprefix(f"{row[axis]}.") for name in names}
        return [
            f"{label}={Path(row[name]).name if label == 'weights' else as_text(row[name])}"
            for name, label in short.items()
        ]

    named = [axis for axis in ("backbone", "classifier") if row.get(axis) is not None]
    others = [name.split(".")[0] for name in varied]
    words = []
    for axis in dict.fromkeys([*named, *others]):
        if row[axis] not in (None, "none", []):
            inner = f"({', '.join(own(axis))})" if own(axis) else ""
            words.append(f"{axis}=" * (axis not in named) + as_text(row[axis]) + inner)
    return " ".join(words) + " [predicts one class]" * row["one_class"]


def _footnotes(folder: "RunFolder", shown: int, complete: int) -> list[str]:
    facts = folder.facts
    statuses = Counter(folder.table("trials", ["status"])["status"].to_pylist())
    samples = folder.table("samples", ["label", "fold"]).to_pydict()
    scored = Counter(
        label for label, fold in zip(*samples.values(), strict=True) if fold is not None and fold >= 0
    )
    majority, size = scored.most_common(1)[0]
    judged = f"{facts['positive']} is the positive class" if facts["positive"] else "macro averages"
    return [
        f"{shown:,} of {complete:,} complete trials; "
        f"{statuses['pruned']:,} pruned, {statuses['failed']:,} failed.",
        f"Scores pool {scored.total():,} held-out images ({facts['grouping']}); {judged}.",
        f"Always answering {majority} gives an accuracy of {size / scored.total():.3f} and an AUC of 0.5.",
    ]
