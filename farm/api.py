"""The Python twins of the commands that train."""

from __future__ import annotations  # or inspect.signature would need the names that only mypy imports

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from farm.errors import FarmError
from farm.search.status import SweepProgress
from farm.spec.loading import Overrides, PathLike, Spec, load_spec

if TYPE_CHECKING:
    import pandas as pd

    from farm.run import Run
    from farm.search.plan import Plan


def plan(
    spec: PathLike, *, data: PathLike | None = None, overrides: Overrides = (), budget: str | None = None
) -> Plan:
    """Validate a spec and count its trials, as `farm sweep --dry-run` does."""
    from farm.search.plan import make_plan

    return make_plan(load_spec(spec, data, overrides, budget))


def sweep(
    spec: PathLike,
    *,
    data: PathLike | None = None,
    out: PathLike | None = None,
    overrides: Overrides = (),
    budget: str | None = None,
    address: str | None = None,
    cluster: PathLike | None = None,
    retry_failed: bool = False,
    quiet: bool = False,
) -> Run:
    """Run the trials of a spec that its run folder lacks.

    Args:
        spec: A YAML file, or the name of a bundled spec.
        data: Takes the place of the spec's `data.path`.
        out: The run folder. By default, `runs/<name>`.
        overrides: `{"split.test": 0}` or `["split.test=0"]`.
        budget: How long trials may run, such as `"30m"`.
        address: A running Ray cluster. By default, Ray is started on this machine.
        cluster: The file that `ray up` launched a cluster from. The sweep runs on its head, and goes on
            there if this call is interrupted. The same call follows it again, and `stop` ends it.
        retry_failed: Run stored trials that failed again.
        quiet: Show no progress.
    """
    if address and cluster:
        raise FarmError("give --address on a node of a cluster, or --cluster on another machine, not both.")
    loaded = load_spec(spec, data, overrides, budget)
    folder = _run_folder(out or loaded)
    with _progress(quiet) as progress:
        if cluster:
            from farm.cluster.sweep import run_on_cluster

            run_on_cluster(loaded, folder, Path(cluster).expanduser(), progress, retry_failed=retry_failed)
        else:
            from farm.search.sweep import run_sweep

            run_sweep(loaded, folder, progress, address=address, retry_failed=retry_failed)
    return _reported(folder)


def stop(
    spec: PathLike,
    *,
    cluster: PathLike,
    data: PathLike | None = None,
    out: PathLike | None = None,
    overrides: Overrides = (),
    budget: str | None = None,
    quiet: bool = False,
) -> None:
    """End the sweep that `sweep` sent to a cluster with these arguments, and fetch its finished trials.

    Only the run folder tells which sweep is meant, so with `out` the spec is not read.
    """
    from farm.cluster.sweep import stop_on_cluster

    folder = _run_folder(out or load_spec(spec, data, overrides, budget))
    with _progress(quiet) as progress:
        stop_on_cluster(folder, Path(cluster).expanduser(), progress)


def test(
    run: PathLike,
    trials: Sequence[str] = (),
    *,
    data: PathLike | None = None,
    address: str | None = None,
    quiet: bool = False,
) -> pd.DataFrame:
    """Score rows of the leaderboard, or the winner, on the sealed test set. Each is one counted look.

    Returns every look that the run has taken, these last.
    """
    from farm.analysis.sealed import test_scores
    from farm.search.testing import take_looks

    folder = Path(run).expanduser()
    with _progress(quiet) as progress:
        take_looks(
            folder, [trials] if isinstance(trials, str) else trials, progress, data=data, address=address
        )
    return test_scores(_reported(folder).folder).to_pandas()


test.__test__ = False  # type: ignore[attr-defined]  # or pytest would collect it wherever it is imported


def _run_folder(given: PathLike | Spec) -> Path:
    return Path("runs", given.name) if isinstance(given, Spec) else Path(given).expanduser()


def _progress(quiet: bool) -> AbstractContextManager[SweepProgress]:
    from farm.display import Display

    return nullcontext(SweepProgress()) if quiet else Display()


def _reported(folder: Path) -> Run:
    from farm.reporting import write_report
    from farm.run import load_run

    run = load_run(folder)
    write_report(run.folder)
    return run
