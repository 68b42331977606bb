"""`farm test`."""

from pathlib import Path
from typing import Annotated

import typer

from farm.cli.formats import Format, Score, print_rows
from farm.cli.results import RunArgument


def test(
    run: RunArgument,
    trials: Annotated[
        list[str] | None,
        typer.Option("--trial", metavar="ID", help="An id, a rank or an ensemble's name. Repeatable."),
    ] = None,
    data: Annotated[Path | None, typer.Option(help="The images, if they have moved.")] = None,
    address: Annotated[str | None, typer.Option(metavar="RAY", help="Use a running Ray cluster.")] = None,
) -> None:
    """Score the winner, or other rows, on the sealed test set, and count each look."""
    import farm

    looks = farm.test(run, trials or (), data=data, address=address).to_dict("records")
    folder = farm.load_run(run).folder
    metric = folder.facts["metric"]
    others = [name for name in ("auc", "accuracy", "sensitivity", "specificity") if name != metric]
    rows = [
        [
            look["look"],
            look["trial_id"],
            Score(look[metric]),
            f"{look[f'{metric}_low']:.3f}-{look[f'{metric}_high']:.3f}",
            *(Score(look[name]) for name in others),
        ]
        for look in looks
    ]
    print_rows(["look", "trial", metric, "95% interval", *others], rows, Format.table)
    if folder.leak_warning:
        print(f"\n{folder.leak_warning}")
    if len({look["trial_id"] for look in looks}) > 1:
        print(f"\n{len(looks)} looks so far. If you pick a row by these scores, its score is optimistic.")
