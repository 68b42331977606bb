"""`farm sweep`."""

import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from farm.cli.formats import Format, print_rows
from farm.cli.standings import print_leaderboard
from farm.errors import FarmError

if TYPE_CHECKING:
    from farm.search.plan import Plan, SearchPlan

ROWS_AT_THE_END = 10


def sweep(
    spec: Annotated[
        str, typer.Argument(metavar="SPEC", help="A YAML file, or a bundled spec such as quickstart or busi.")
    ],
    data: Annotated[Path | None, typer.Option(help="The images, in place of the spec's data.path.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="RUN", help="The run folder. [default: runs/<name>]")
    ] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="Change a setting, such as split.test=0. Repeatable."
        ),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Validate and count; run nothing.")] = False,
    budget: Annotated[str | None, typer.Option(metavar="TIME", help="Stop trying after, say, 30m.")] = None,
    address: Annotated[
        str | None, typer.Option(metavar="RAY", help="Use the Ray cluster that this machine is a node of.")
    ] = None,
    cluster: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Run on the cluster that 'ray up FILE' launched, and fetch the run."
        ),
    ] = None,
    stop: Annotated[
        bool, typer.Option("--stop", help="With --cluster: end the sweep that runs there.")
    ] = False,
    retry_failed: Annotated[bool, typer.Option("--retry-failed", help="Run failed trials again.")] = False,
) -> None:
    """Run the trials of a spec that its run folder lacks, and show the leaderboard."""
    from farm import api

    if dry_run:
        _print_plan(api.plan(spec, data=data, overrides=overrides or (), budget=budget))
        return
    if stop:
        if not cluster:
            raise FarmError("--stop ends a sweep on a cluster, and needs --cluster. Here, press Ctrl-C.")
        api.stop(spec, cluster=cluster, data=data, out=out, overrides=overrides or (), budget=budget)
        return
    try:
        run = api.sweep(
            spec,
            data=data,
            out=out,
            overrides=overrides or (),
            budget=budget,
            address=address,
            cluster=cluster,
            retry_failed=retry_failed,
        )
    except KeyboardInterrupt:
        print(
            "Interrupted. Finished trials are kept, and the same command goes on from here.", file=sys.stderr
        )
        raise typer.Exit(130) from None
    print(file=sys.stderr)
    print_leaderboard(run.folder, ROWS_AT_THE_END, Format.table)
    print(f"Report: {run.path / 'report.html'}", file=sys.stderr)


def _print_plan(plan: Plan) -> None:
    from farm.display import clock, printable
    from farm.spec.leaks import leak_warning

    trials = f"{_number(plan.trials)} trials" + (
        f" or {clock(plan.budget)}, if sooner" if plan.budget else ""
    )
    lines = [leak_warning(plan.leaks), f"{plan.name}: {trials}, ranked by {plan.metric}. Data: {plan.data}\n"]
    print(printable("\n".join(filter(None, lines))))
    rows = [
        [
            search.name,
            search.model,
            _number(search.combinations),
            _number(search.trials),
            search.sampler,
            search.epochs,
            _pruning(search),
        ]
        for search in plan.searches
    ]
    print_rows(["search", "model", "combinations", "trials", "sampler", "epochs", "pruning"], rows)


def _number(count: float) -> str:
    return "unlimited" if math.isinf(count) else f"{count:,}"


def _pruning(search: SearchPlan) -> str:
    if not search.rungs:
        return "none"
    unit = "fold" if search.model == "features" else "epoch"
    return f"ASHA keeps 1 in {search.reduction} after {unit} {', '.join(map(str, search.rungs))}"
