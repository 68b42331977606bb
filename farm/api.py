"""The Python twins of the commands."""

from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from farm.spec.loading import Overrides, PathLike, load_spec

if TYPE_CHECKING:
    import pandas as pd

    from farm.run import Run
    from farm.search.plan import Plan


def plan(spec: PathLike, *, data: PathLike | None = None, overrides: Overrides = ()) -> "Plan":
    """Validate a spec and count its trials, as `farm sweep --dry-run` does."""
    from farm.search.plan import make_plan

    return make_plan(load_spec(spec, data, overrides))


def sweep(
    spec: PathLike,
    *,
    data: PathLike | None = None,
    out: PathLike | None = None,
    overrides: Overrides = (),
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
        address: A running Ray cluster. By default, Ray is started on this machine.
        retry_failed: Run stored trials that failed again.
        quiet: Show no progress.
    """
    loaded = load_spec(spec, data, overrides)
    from farm.display import Display
    from farm.run import load_run
    from farm.search.status import SweepProgress
    from farm.search.sweep import run_sweep

    folder = Path(out or Path("runs") / loaded.name).expanduser()
    with nullcontext(SweepProgress()) if quiet else Display() as progress:
        run_sweep(loaded, folder, progress, address=address, retry_failed=retry_failed)
    return load_run(folder)


def leaderboard(run: PathLike, *, top: int | None = None) -> "pd.DataFrame":
    """The complete trials of a run, best first."""
    from farm.run import load_run

    return load_run(run).leaderboard.iloc[:top]


def query(run: PathLike, sql: str) -> "pd.DataFrame":
    """Run DuckDB SQL over `leaderboard`, `trials`, `curves`, `predictions` and `samples`."""
    from farm.run import load_run

    return load_run(run).query(sql)
