"""`farm compare`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from farm.cli.formats import Format, Score, print_notes, print_rows, print_scores, print_table
from farm.cli.results import FormatOption, RunArgument

if TYPE_CHECKING:
    from farm.analysis.compare import Comparison

Row = dict[str, Any]
SPELLED_OUT = 3  # comparisons, beyond which a table reads better than a paragraph each

_TESTS = {
    "corrected t": "p is from a paired t-test over the folds, corrected for their overlapping training sets. "
    "The plain p, which papers often give, ignores that overlap and is too small.",
    "bootstrap": "With one fold to go on, p is from a paired bootstrap over groups. The plain p is from a "
    "t-test over the pairs, which ignores that they share their images.",
}


def compare(
    run: RunArgument,
    by: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A parameter such as optimizer, or a column of the labels."),
    ] = None,
    trial: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ID",
            help="An id, a rank or an ensemble's name. Twice to compare two; once with --by COLUMN, "
            "where the default is the winner.",
        ),
    ] = None,
    metric: Annotated[str | None, typer.Option(metavar="NAME", help="[default: the run's own]")] = None,
    against: Annotated[
        str | None, typer.Option(metavar="VALUE", help="Compare each value with this one alone.")
    ] = None,
    search: Annotated[
        str | None, typer.Option(metavar="NAME", help="Use this search's trials alone.")
    ] = None,
    format: FormatOption = Format.table,
) -> None:
    """Measure the paired effect of a parameter, compare two trials, or break one down by subgroup."""
    from farm.analysis.compare import EFFECTS
    from farm.analysis.compare import compare as compared
    from farm.store.folder import RunFolder

    folder = RunFolder(run)
    found = compared(folder, by=by, trials=trial or (), metric=metric, against=against, search=search)
    notes, leaky = found.notes, bool(folder.leak_warning)
    if not format.for_people:
        print_table(found.table, format, leaky=leaky)
    elif found.table.schema == EFFECTS:
        notes = [*_print_effects(found, format, leaky=leaky), *notes]
    else:
        print_notes([found.title], format, gap=False)
        brief = [
            "value",
            "images",
            "groups",
            found.metric,
            "auc" if found.metric == "accuracy" else "accuracy",
        ]
        print_scores(found.table, format, brief if format is Format.table else None, leaky=leaky)
    print_notes(notes, format)


def _print_effects(found: Comparison, format: Format, *, leaky: bool) -> list[str]:
    """Returns what needs saying after them."""
    rows = found.table.to_pylist()
    several = sum(row["p"] is not None for row in rows) > 1
    notes = [_TESTS[test] for test in _TESTS if any(row["test"] == test for row in rows)]
    notes += ["Holm's p allows for making several comparisons, and decides the verdicts."] * several
    print_notes([f"{found.title} ({found.metric})"], format, gap=False)
    if format is Format.table and len(rows) <= SPELLED_OUT:
        for row in rows:
            print_notes(["\n".join(_paragraph(row, found.metric, several))], format, indent=2)
        return notes
    cells = [
        [
            f"{row['pairs']:,} of {row['pairs_tried']:,}",
            _effect(row),
            *(_p(row[name]) for name in ("p", "p_holm", "p_plain")),
            f"{row['a']} minus {row['b']}",
        ]
        for row in rows
    ]
    headers = ["pairs", "effect (95% CI)", "p", "Holm's p", "plain p", "comparison"]
    print_rows(headers, cells, format, leaky=leaky)
    clear = [row["verdict"] for row in rows if row["p"] is not None and row["p_holm"] < 0.05]
    untold = sum(row["effect"] is None for row in rows)
    verdicts = [" ".join(clear) or "No difference is clear."] * (untold < len(rows))
    verdicts += [f"Pruning has left too few pairs or folds to tell in {untold} of {len(rows)}."] * bool(
        untold
    )
    return verdicts + notes


def _paragraph(row: Row, metric: str, several: bool) -> Iterator[str]:
    yield row["verdict"]
    if row["effect"] is not None:
        a, b = (f"{row[side]} {Score(row[f'score_{side}']):.3f}" for side in "ab")
        over = f"Mean {metric} of {row['folds']} folds" if row["folds"] > 1 else f"On one fold, {metric}"
        yield f"{over}: {a}, {b}"
        yield f"Difference, with its 95% interval: {_effect(row)}"
        tests = [("p", "p"), *[("p_holm", "Holm's p")] * several, ("p_plain", "plain p")]
        if given := [f"{label} {_p(row[name], '= ')}" for name, label in tests if row[name] is not None]:
            yield ", ".join(given)
    if row["pairs_tried"] > 1 or row["effect"] is None:
        yield f"Complete pairs: {row['pairs']:,} of {row['pairs_tried']:,}"


def _effect(row: Row) -> str:
    if row["effect"] is None:
        return "cannot tell"
    bounds = "" if row["low"] is None else f" ({row['low']:+.3f} to {row['high']:+.3f})"
    return f"{row['effect']:+.3f}{bounds}"


def _p(value: float | None, equals: str = "") -> str:
    return "" if value is None else "< 0.001" if value < 0.001 else f"{equals}{value:.3f}"
