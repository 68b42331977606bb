"""The Python twin of `farm report`."""

import os
from pathlib import Path

from farm.reporting.page import write_report
from farm.store.folder import RunFolder


def report(
    run: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str] | None = None,
    trial: str | None = None,
    figures: str | os.PathLike[str] | None = None,
    images: bool = False,
    data: str | os.PathLike[str] | None = None,
) -> Path:
    """Write a run's report, and return its path.

    Args:
        run: A run folder.
        out: The file. By default, `report.html` in the run folder.
        trial: The leaderboard row whose predictions are examined. By default, the winner.
        figures: A folder in which to save every figure as SVG too.
        images: Show the misclassified images themselves.
        data: Where those images are, if not where the run's spec says.
    """
    out, figures, data = (None if path is None else Path(path).expanduser() for path in (out, figures, data))
    folder = RunFolder(Path(run).expanduser())
    return write_report(folder, out=out, trial=trial, figures=figures, images=images, data=data)
