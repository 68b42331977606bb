"""The workers of one command."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from farm.errors import FarmError, reason
from farm.progress import Progress
from farm.search.runtime import ray_is_running, ray_session
from farm.store.checkpoints import Checkpoints
from farm.store.writer import Writer
from farm.training.supplies import LocalSupplies
from farm.training.task import Task
from farm.training.trial import Trial

if TYPE_CHECKING:
    from farm.search.depot import RemoteSupplies
    from farm.search.nodes import Nodes


class Workers:
    """Starts Ray when it is first needed, which is for trials or on a given address."""

    def __init__(self, writer: Writer, local: LocalSupplies, address: str | None, progress: Progress) -> None:
        self.writer, self.local, self.address, self.progress = writer, local, address, progress
        self.log = writer.folder.path / "logs" / "ray.log"
        self._stack, self._started_ray = ExitStack(), False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop the Ray that was started here, until it is needed again."""
        self._stack.close()
        self._started_ray = False
        for name in ("nodes", "supplies"):
            vars(self).pop(name, None)

    @cached_property
    def nodes(self) -> Nodes:
        with self.progress.stage("Starting Ray"):
            joined = self._stack.enter_context(ray_session(self.log, self.address))
            self._started_ray = not joined
            from farm.search.nodes import Nodes

            return Nodes(self.progress, joined=joined)

    @cached_property
    def supplies(self) -> RemoteSupplies:
        gpus = self.nodes.gpus  # Ray must not be imported before this
        from farm.search.depot import RemoteSupplies

        checkpoints = Checkpoints(self.writer.folder.path.absolute())
        return self._stack.enter_context(RemoteSupplies.open(self.local, checkpoints, gpus=gpus))

    def native_precision(self) -> str:
        """A run keeps its first answer, so that on other hardware it is still the same run."""
        facts = self.writer.folder.facts
        if "hardware" not in facts:
            nodes = self.nodes
            with self.progress.stage("Starting workers"):
                hardware = asdict(nodes.hardware())
            capacity = nodes.capacity
            self.writer.update_facts(hardware=hardware | {"cpus": capacity.cpus, "gpus": capacity.gpus})
        return facts["hardware"]["precision"]

    def each(
        self, stage: str, function: Callable[..., Any], task: Task, jobs: Sequence[tuple[Any, ...]]
    ) -> list[Any]:
        """`function(trial, task, supplies, *rest)` for each `(trial, *rest)`."""
        trials = [trial for trial, *_ in jobs]
        joined = self.address or (ray_is_running() and not self._started_ray)
        several = self._started_ray and sum(trial.network for trial in trials) > 1
        # This process may have imported a user's own part before it was last edited.
        if joined or several or any(trial.own_code for trial in trials):
            return self._side_by_side(stage, function, task, jobs)
        # A few jobs do not repay the start of a worker, and this process can give each of them every core.
        self.close()
        return self._here(stage, function, task, jobs)

    def _here(
        self, stage: str, function: Callable[..., Any], task: Task, jobs: Sequence[tuple[Any, ...]]
    ) -> list[Any]:
        results = []
        with self.progress.stage(stage, len(jobs)) as advance:
            for trial, *rest in jobs:
                try:
                    results.append(function(trial, task, self.local, *rest))
                except Exception as error:
                    raise _failure(stage, trial, error) from error
                advance(1)
        return results

    def _side_by_side(
        self, stage: str, function: Callable[..., Any], task: Task, jobs: Sequence[tuple[Any, ...]]
    ) -> list[Any]:
        supplies, nodes = self.supplies, self.nodes
        import ray

        def submit(trial: Trial, *rest: Any) -> Any:
            remote = ray.remote(num_cpus=1, num_gpus=int(nodes.gpus and trial.network))(function)
            return remote.remote(trial, task, supplies.of(trial.id), *rest)

        with self.progress.stage(stage, len(jobs)) as advance:
            # Networks take longest, so they start first.
            order = sorted(range(len(jobs)), key=lambda index: not jobs[index][0].network)
            most, gpu = max(1, nodes.capacity.slots(0)), int(nodes.gpus and jobs[order[0]][0].network)
            waiting: dict[Any, int] = {}
            results = {}
            while order or waiting:
                while order and len(waiting) < most:
                    index = order.pop(0)
                    waiting[submit(*jobs[index])] = index
                done = nodes.first_done(list(waiting), gpu)
                index = waiting.pop(done)
                try:
                    results[index] = ray.get(done)
                except ray.exceptions.RayError as error:
                    raise _failure(stage, jobs[index][0], error) from None
                advance(1)
        return [results[index] for index in range(len(jobs))]


def _failure(stage: str, trial: Trial, error: Exception) -> FarmError:
    return FarmError(
        f"{stage} failed for trial {trial.id}: {reason(error)}\nThe trials and the leaderboard are kept."
    )
