"""A sweep from start to end: run whatever the store lacks."""

import math
import time
from pathlib import Path

from farm.analysis.publish import publish
from farm.cache import Cache
from farm.data.dataset import Dataset, load_dataset
from farm.data.listing import refuse_inside
from farm.errors import FarmError, SettingError
from farm.garbage import release_memory
from farm.search.backbones import Backbones
from farm.search.candidates import Resolver
from farm.search.capacity import gpu_share
from farm.search.coordinator import Coordinator
from farm.search.exploration import Exploration
from farm.search.finishing import Finisher
from farm.search.history import History
from farm.search.opening import open_run, task_of
from farm.search.outdated import set_aside_outdated
from farm.search.plan import checked_backbones
from farm.search.status import SweepProgress
from farm.search.workers import Workers
from farm.spec.loading import Spec
from farm.spec.space import extremes
from farm.store.models import looks_taken
from farm.store.schema import COMPLETE, FAILED
from farm.store.writer import locked
from farm.training.supplies import LocalSupplies
from farm.training.task import Task


def run_sweep(
    spec: Spec, out: Path, progress: SweepProgress, *, address: str | None = None, retry_failed: bool = False
) -> None:
    cache, deadline = Cache.default(), time.monotonic() + (spec.budget or math.inf)
    with spec.source.locating():
        dataset, backbones = prepare(spec, out, cache, progress)
        with locked(out):
            writer = open_run(out, spec, dataset, progress)
            folder = writer.folder
            task = task_of(folder)
            with Workers(writer, LocalSupplies(dataset, cache), address, progress) as workers:
                precision = workers.native_precision() if spec.precision == "auto" else spec.precision
                resolver = Resolver(dataset.fingerprint, task.fingerprint, spec.seed, precision, backbones)
                set_aside_outdated(writer, resolver, progress, sweeping=True)
                history = History.read(folder, spec.metric, spec.searches, retry_failed=retry_failed)
                explorations = [Exploration(search, resolver, history) for search in spec.searches]
                _explore(explorations, history, task, workers, progress, deadline)
                with progress.stage("Ranking"):
                    release_memory()
                    winner = publish(folder)["winner"]
                    release_memory()
                _report_failures(explorations, workers.log, progress)
                if winner is None:
                    raise FarmError("No trial is complete. Run again with --retry-failed.")
                finisher = Finisher(folder, task, resolver, workers)
                finisher.final_model(winner)
                if len(task.sealed) and not looks_taken(folder):
                    finisher.look(winner)
                    publish(folder)


def prepare(spec: Spec, out: Path, cache: Cache, progress: SweepProgress) -> tuple[Dataset, Backbones]:
    """All that can refuse a sweep before its folder is touched."""
    with progress.stage("Checking backbones"):
        backbones = checked_backbones(spec, cache)
    if spec.data.path:
        refuse_inside(out, spec.data.path, "Choose another --out.")
    dataset = load_dataset(spec.data, spec.split, cache, progress)
    for note in dataset.notes:
        progress.note(note)
    if spec.metric.startswith("patient_") and "patient" not in dataset.samples.column_names:
        raise SettingError(
            ("metric",), f"the data names no patients. Use {spec.metric.removeprefix('patient_')}."
        )
    for search in spec.searches:
        for output, key in extremes(search.space, "output"):
            if output == "sigmoid" and len(dataset.classes) > 2:
                raise SettingError(
                    key, f"sigmoid tells two classes apart, and the data has {len(dataset.classes)}."
                )
    with progress.stage("Getting weights"):
        backbones.fetch(spec.searches)
    return dataset, backbones


def _explore(
    explorations: list[Exploration],
    history: History,
    task: Task,
    workers: Workers,
    progress: SweepProgress,
    deadline: float,
) -> None:
    for exploration in explorations:
        _announce(exploration, progress)
    busy = [exploration for exploration in explorations if exploration.wanted]
    if not busy:
        return
    writer = workers.writer
    seen = [writer.folder.steering_folds, *(each.folds_seen(task) for each in busy)]
    writer.update_facts(steering_folds=max(seen))

    def refresh() -> None:
        publish(writer.folder, final=False)

    refresh()
    supplies = workers.supplies
    shares = {
        each.search.name: gpu_share(each.search, each.resolver.backbones, gpus=workers.nodes.gpus)
        for each in explorations
    }
    from farm.search.tuning import run_trials

    coordinator = Coordinator(explorations, history, task, writer, progress, refresh, deadline)
    try:
        run_trials(coordinator, supplies, workers.nodes, shares)
    except BaseException:
        coordinator.tick(last=True)
        refresh()
        raise
    coordinator.tick(last=True)
    if not coordinator.dropped and not any(each.wanted for each in busy):
        coordinator.checkpoints.clear()  # of trials that the spec no longer has
    if coordinator.out_of_time:
        starved = [each.search.name for each in busy if not coordinator.paces[each.search.name].finished]
        progress.note(
            f"The time budget is spent, and {coordinator.dropped} running trials were dropped. "
            + f"No trial finished in: {', '.join(starved)}. " * bool(starved)
            + "The same command goes on from here, for as long again."
        )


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
        more = " Raise its 'trials' to try more." * (
            exploration.budget <= len(exploration.known) < exploration.size
        )
        progress.note(
            f"{search.name}: {len(exploration.known):,} trials are already in the run.{more}{again}"
        )


def _report_failures(explorations: list[Exploration], log: Path, progress: SweepProgress) -> None:
    """A search without a complete trial is worth a line, and a sweep without one is an error."""
    lines = []
    for exploration in explorations:
        errors = [record.row["error"] for record in exploration.known.values() if record.row["error"]]
        if errors and not exploration.outcomes[COMPLETE]:
            lines.append(
                f"Search {exploration.search.name!r} has no complete trial: {len(errors):,} failed"
                f"{', so it was given up' * exploration.gave_up}. The first: {errors[0]}"
            )
    if lines:
        lines.append(f"Details are in {log}. If the cure lies outside the spec, add --retry-failed.")
        if not any(exploration.outcomes[COMPLETE] for exploration in explorations):
            raise FarmError("\n".join(lines))
        progress.note("\n".join(lines))
