"""Going back to a finished run, to refit or score rows of its leaderboard."""

from collections.abc import Iterator
from contextlib import contextmanager

from farm.analysis.publish import publish
from farm.cache import Cache
from farm.data.dataset import Dataset, load_dataset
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


def dataset_of_run(folder: RunFolder, data: PathLike | None, progress: Progress) -> Dataset:
    """The very images that the run was made from. `data` says where they are, if they have moved."""
    spec, source = read_spec(folder.path / "spec.yaml", data)
    with source.locating():
        dataset = load_dataset(spec.data, spec.split, Cache.default(), progress)
    check_run(folder, spec.split, dataset)
    return dataset


@contextmanager
def reopened(
    folder: RunFolder, dataset: Dataset, progress: Progress, address: str | None
) -> Iterator[Finisher]:
    """Hold the run's lock, with its leaderboard up to date. Ray starts only if there is work for it."""
    with locked(folder.path):
        writer, task, cache = Writer(folder), task_of(folder), Cache.default()
        spec = read_spec(folder.path / "spec.yaml")[0]
        resolver = Resolver(
            dataset.fingerprint, task.fingerprint, spec.seed, spec.precision, Backbones(cache)
        )
        set_aside_outdated(writer, resolver, progress, sweeping=False)
        publish(folder)
        try:
            with Workers(writer, LocalSupplies(dataset, cache), address, progress) as workers:
                yield Finisher(folder, task, resolver, workers)
        finally:
            publish(folder)
