"""`farm report`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from farm.cli.results import RunArgument


def report(
    run: RunArgument,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where to write it. [default: RUN/report.html]")
    ] = None,
    trial: Annotated[
        str | None, typer.Option(metavar="ID", help="Examine this leaderboard row in place of the winner.")
    ] = None,
    figures: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also save every figure there, as SVG.")
    ] = None,
    images: Annotated[
        bool, typer.Option("--images", help="Show the misclassified images. They are patient data.")
    ] = False,
    data: Annotated[
        Path | None, typer.Option(help="With --images: where the data is, if it has moved.")
    ] = None,
) -> None:
    """Write a run's report: one HTML file that needs no network."""
    from farm.display import printable
    from farm.reporting import api
    from farm.store.folder import RunFolder

    print(printable(str(api.report(run, out=out, trial=trial, figures=figures, images=images, data=data))))
    if warning := RunFolder(run.expanduser()).leak_warning:
        print(warning, file=sys.stderr)
