"""`farm test`: a deliberate look at the sealed test set."""

from collections.abc import Sequence
from pathlib import Path

from farm.analysis.details import find_row
from farm.analysis.publish import publish
from farm.cache import Cache
from farm.data.dataset import load_dataset
from farm.errors import FarmError
from farm.progress import Progress
from farm.search.backbones import Backbones
from farm.search.candidates import Resolver
from farm.search.finishing import Finisher
from farm.search.opening import check_run, task_of
from farm.search.outdated import set_aside_outdated
from farm.search.workers import Workers
from farm.spec.loading import PathLike, read_spec
from farm.store.folder import RunFolder
from farm.store.writer import Writer, locked
from farm.training.supplies import LocalSupplies


def take_looks(
    path: Path, trials: Sequence[str], progress: Progress, *, data: PathLike | None, address: str | None
) -> list[int]:
    """Score these rows, or the winner, and return the numbers of the looks."""
    folder = RunFolder(path)
    task = task_of(folder)
    if not len(task.sealed):
        raise FarmError(f"{path} has no sealed test set. Start another run with split.test above 0.")
    with locked(path):
        writer = Writer(folder)
        cache, (spec, source) = Cache.default(), read_spec(path / "spec.yaml", data)
        fingerprint = folder.facts["data_fingerprint"]
        resolver = Resolver(fingerprint, task.fingerprint, spec.seed, spec.precision, Backbones(cache))
        set_aside_outdated(writer, resolver, progress)
        publish(folder)
        wanted = dict.fromkeys(find_row(folder, given) for given in trials or ["1"])
        with source.locating():
            dataset = load_dataset(spec.data, spec.split, cache, progress)
        check_run(folder, spec.split, dataset)
        try:
            with Workers(writer, LocalSupplies(dataset, cache), address, progress) as workers:
                return [Finisher(folder, task, resolver, workers).look(trial_id) for trial_id in wanted]
        finally:
            publish(folder)
