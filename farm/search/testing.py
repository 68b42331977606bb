"""`farm test`: a deliberate look at the sealed test set."""

from collections.abc import Sequence
from pathlib import Path

from farm.analysis.details import find_row
from farm.errors import FarmError
from farm.progress import Progress
from farm.search.opening import task_of
from farm.search.reopening import dataset_of_run, reopened
from farm.spec.loading import PathLike
from farm.store.folder import RunFolder


def take_looks(
    path: Path, trials: Sequence[str], progress: Progress, *, data: PathLike | None, address: str | None
) -> list[int]:
    """Score these rows, or the winner, and return the numbers of the looks."""
    folder = RunFolder(path)
    if not len(task_of(folder).sealed):
        raise FarmError(f"{path} has no sealed test set. Start another run with split.test above 0.")
    with reopened(folder, dataset_of_run(folder, data, progress), progress, address) as finisher:
        wanted = dict.fromkeys(find_row(folder, given) for given in trials or ["1"])
        return [finisher.look(trial_id) for trial_id in wanted]
