"""A sweep from start to end: run whatever the store lacks."""

from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from farm.analysis.leaderboard import build_leaderboard
from farm.cache import Cache
from farm.data.dataset import load_dataset
from farm.errors import FarmError
from farm.search.candidates import Resolver
from farm.search.coordinator import Coordinator
from farm.search.exploration import Exploration
from farm.search.history import History
from farm.search.opening import open_run
from farm.search.plan import checked_backbones
from farm.search.runtime import Capacity, ray_session, worker_hardware
from farm.search.status import SweepProgress
from farm.spec.loading import Spec
from farm.store.schema import FAILED
from farm.store.writer import Writer, locked, write_parquet
from farm.training.supplies import LocalSupplies
from farm.training.task import Task

if TYPE_CHECKING:
    from farm.search.depot import RemoteSupplies


def run_sweep(
    spec: Spec, out: Path, progress: SweepProgress, *, address: str | None = None, retry_failed: bool = False
) -> None:
    cache = Cache.default()
    with ExitStack() as stack:
        stack.enter_context(spec.source.locating())
        with progress.stage("Checking backbones"):
            backbones = checked_backbones(spec, cache)
        if spec.data.path and out.resolve().is_relative_to(spec.data.path):
            raise FarmError(f"{out} lies inside the data, where farm never writes. Choose another --out.")
        dataset = load_dataset(spec.data, spec.split, cache, progress)
        for note in dataset.notes:
            progress.note(note)
        with progress.stage("Getting weights"):
            for search in spec.searches:
                backbones.fetch(search)

        stack.enter_context(locked(out))
        writer = open_run(out, spec, dataset, progress)
        folder = writer.folder
        task = Task.of(folder.table("samples"), dataset.classes, dataset.positive)
        workers = _Workers(stack, writer, LocalSupplies(dataset, cache), address, progress)
        resolver = Resolver(
            dataset.fingerprint, task.fingerprint, spec.seed, workers.precision(spec), backbones
        )
        history = History.read(folder, spec.metric, spec.searches, retry_failed=retry_failed)
        explorations = [Exploration(search, resolver, history) for search in spec.searches]
        for exploration in explorations:
            _announce(exploration, progress)

        def refresh() -> None:
            write_parquet(out / "leaderboard.parquet", build_leaderboard(folder))

        coordinator = Coordinator(explorations, history, task, writer, progress, refresh)
        try:
            if any(exploration.wanted for exploration in explorations):
                refresh()
                supplies, capacity = workers.start()
                from farm.search.tuning import run_trials

                run_trials(coordinator, supplies, capacity)
        finally:
            coordinator.tick(last=True)
            refresh()
    _refuse_total_failure(explorations, out)


class _Workers:
    """Starts Ray when it is first needed, which for a finished sweep is never."""

    def __init__(
        self,
        stack: ExitStack,
        writer: Writer,
        local: LocalSupplies,
        address: str | None,
        progress: SweepProgress,
    ) -> None:
        self.stack, self.writer, self.local, self.address, self.progress = (
            stack,
            writer,
            local,
            address,
            progress,
        )
        self._started: tuple[RemoteSupplies, Capacity] | None = None

    def start(self) -> "tuple[RemoteSupplies, Capacity]":
        if self._started is None:
            with self.progress.stage("Starting Ray"):
                log = self.writer.folder.path / "logs" / "ray.log"
                capacity = self.stack.enter_context(ray_session(log, self.address))
                from farm.search.depot import RemoteSupplies

                self._started = self.stack.enter_context(RemoteSupplies.open(self.local, capacity)), capacity
        return self._started

    def precision(self, spec: Spec) -> str:
        """A run keeps its first precision, so that on other hardware it is still the same run."""
        facts = self.writer.folder.facts
        if "hardware" not in facts:
            capacity = self.start()[1]
            with self.progress.stage("Starting workers"):
                hardware = worker_hardware(capacity)
            self.writer.update_facts(
                hardware=asdict(hardware) | {"cpus": capacity.cpus, "gpus": capacity.gpus}
            )
        return facts["hardware"]["precision"] if spec.precision == "auto" else spec.precision


def _announce(exploration: Exploration, progress: SweepProgress) -> None:
    search = exploration.search
    if search.trials and search.trials > exploration.size:
        progress.note(
            f"{search.name}: running {exploration.budget} trials, not {search.trials}, because the space "
            f"has only {exploration.budget} distinct combinations."
        )
    if exploration.known:
        failed = exploration.outcomes[FAILED]
        again = f" {failed:,} of them failed; --retry-failed runs those again." if failed else ""
        progress.note(f"{search.name}: {len(exploration.known):,} trials are already in the run.{again}")


def _refuse_total_failure(explorations: list[Exploration], out: Path) -> None:
    for exploration in explorations:
        records = list(exploration.known.values())
        if records and exploration.outcomes[FAILED] == len(records):
            raise FarmError(
                f"Every trial of search {exploration.search.name!r} failed ({len(records)} tried). "
                f"The first: {records[0].row['error']}\nDetails are in {out / 'logs' / 'ray.log'}. "
                "If the cure is outside the spec, add --retry-failed."
            )
