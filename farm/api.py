"""The Python twins of the commands that train."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from farm.search.status import SweepProgress
from farm.spec.loading import Overrides, PathLike, load_spec

if TYPE_CHECKING:
    import pandas as pd

    from farm.run import Run
    from farm.search.plan import Plan


def plan(
    spec: PathLike, *, data: PathLike | None = None, overrides: Overrides = (), budget: str | None = None
) -> "Plan":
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
    retry_failed: bool = False,
    quiet: bool = False,
) -> "Run":
    """Run the trials of a spec that its run folder lacks.

    Args:
        spec: A YAML file, or the name of a bundled spec.
        data: Takes the place of the spec's `data.path`.
        out: The run folder. By default, `runs/<name>`.
        overrides: `{"split.test": 0}` or `["split.test=0"]`.
        budget: How long trials may run, such as `"30m"`.
        address: A running Ray cluster. By default, Ray is started on this machine.
        retry_failed: Run stored trials that failed again.
        quiet: Show no progress.
    """
    loaded = load_spec(spec, data, overrides, budget)
    from farm.search.sweep import run_sweep

    folder = Path(out or Path("runs") / loaded.name).expanduser()
    with _progress(quiet) as progress:
        run_sweep(loaded, folder, progress, address=address, retry_failed=retry_failed)
    return _reported(folder)


def test(
    run: PathLike,
    trials: Sequence[str] = (),
    *,
    data: PathLike | None = None,
    address: str | None = None,
    quiet: bool = False,
) -> "pd.DataFrame":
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


def _progress(quiet: bool) -> AbstractContextManager[SweepProgress]:
    from farm.display import Display

    return nullcontext(SweepProgress()) if quiet else Display()


def _reported(folder: Path) -> "Run":
    from farm.reporting import write_report
    from farm.run import load_run

    run = load_run(folder)
    write_report(run.folder)
    return run
