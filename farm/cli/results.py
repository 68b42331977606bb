"""`farm leaderboard`, `farm show` and `farm query`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from farm.cli.formats import Format, print_notes, print_scores, print_table
from farm.cli.standings import print_leaderboard
from farm.errors import FarmError

RunArgument = Annotated[Path, typer.Argument(metavar="RUN", help="A run folder, such as runs/busi.")]
FormatOption = Annotated[Format, typer.Option(help="csv and json hold every column at full precision.")]
ROWS_ON_SCREEN = 20


class Part(StrEnum):
    scores = "scores"
    classes = "classes"
    confusion = "confusion"
    folds = "folds"
    members = "members"


_TITLES = {
    Part.scores: "Scores on the pooled held-out images, with 95% intervals",
    Part.classes: "Each class against the rest",
    Part.confusion: "Images by true class (rows) and by answer (columns)",
    Part.folds: "Each fold",
    Part.members: "Members, as chosen on all folds",
}
_ON_SCREEN = {
    Part.classes: ("class", "images", "sensitivity", "specificity", "auc"),
    Part.folds: ("fold", "images", "auc", "accuracy", "sensitivity", "specificity", "f1"),
}


def leaderboard(
    run: RunArgument,
    top: Annotated[
        int | None, typer.Option(min=1, help="Rows to show. [default: 20 in a table, else all]")
    ] = None,
    format: FormatOption = Format.table,
) -> None:
    """Show a run's complete trials and ensembles, best first, and the winner's honest score."""
    from farm.store.folder import RunFolder

    print_leaderboard(RunFolder(run), top or (ROWS_ON_SCREEN if format is Format.table else None), format)


def show(
    run: RunArgument,
    trial: Annotated[
        str | None,
        typer.Option(metavar="ID", help="An id, a rank or an ensemble's name. [default: the winner]"),
    ] = None,
    part: Annotated[Part | None, typer.Option(help="One table alone, with all of its columns.")] = None,
    format: FormatOption = Format.table,
) -> None:
    """Show one row of the leaderboard closely: every metric, each class, each fold, and its mistakes."""
    from farm.analysis import details
    from farm.store.folder import RunFolder

    if not part and not format.for_people:
        raise FarmError(f"{format} holds one table. Choose it with --part: {', '.join(Part)}.")
    folder = RunFolder(run)
    trial_id = details.find_row(folder, trial)
    if leaky := bool(folder.leak_warning):
        print_notes([folder.leak_warning], format, gap=False)
    sources = {
        Part.scores: details.scores,
        Part.classes: details.per_class,
        Part.confusion: details.confusion_table,
        Part.folds: details.per_fold,
        Part.members: details.members,
    }
    if part:
        print_scores(sources[part](folder, trial_id), format, leaky=leaky)
        return
    print_notes([f"{trial_id}: {details.configuration(folder, trial_id)}"], format, gap=False)
    for each, source in sources.items():
        table = source(folder, trial_id)
        if len(table):
            print_notes([_TITLES[each]], format)
            print_scores(table, format, _ON_SCREEN.get(each), leaky=leaky)


def query(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="One run folder, or several.")],
    sql: Annotated[str, typer.Argument(metavar="SQL", help="Such as: SELECT * FROM leaderboard LIMIT 3")],
    format: FormatOption = Format.table,
) -> None:
    """Run DuckDB SQL over leaderboard, trials, curves, predictions, samples, test_predictions and runs."""
    from farm.display import printable
    from farm.store.folder import RunFolder
    from farm.store.sql import differences, run_query

    folders = [RunFolder(run) for run in runs]
    print_table(run_query(folders, sql), format)
    for note in differences(folders):
        print(printable(note), file=sys.stderr)
