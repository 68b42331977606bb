"""Supplies for trials on any node. Only the driver's node needs the data, the weights or the internet."""

import pickle
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import ray
from filelock import FileLock
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from farm.cache import Cache
from farm.data.preprocess import Preparation
from farm.models.catalog import Weights
from farm.store.checkpoints import Checkpoint, Checkpoints
from farm.training.supplies import Arrays, LocalSupplies

PIECE_BYTES = 32 << 20


class Depot:
    """An actor on the driver's node that serves its files, and sees that shared work is done once."""

    def __init__(self, supplies: Path, checkpoints: Checkpoints) -> None:
        """`supplies` is a file, because Ray cannot restart an actor from large arguments."""
        self._supplies: LocalSupplies = pickle.loads(supplies.read_bytes())
        self._checkpoints = checkpoints
        self._claims: dict[str, str] = {}
        self._claiming, self._preparing = threading.Lock(), threading.Lock()

    def pixels(self, preparation: Preparation) -> Path:
        with self._preparing:
            return self._supplies.pixels(preparation)

    def find(self, key: str) -> Path | None:
        return self._supplies.find(key)

    def keep(self, key: str, arrays: Arrays) -> None:
        self._supplies.keep(key, arrays)
        with self._claiming:
            self._claims.pop(key, None)

    def claim(self, key: str, trial_id: str) -> bool:
        with self._claiming:
            return self._supplies.claim(key) and self._claims.setdefault(key, trial_id) == trial_id

    def release(self, trial_id: str) -> None:
        """Free the work that a trial claimed and will not finish."""
        with self._claiming:
            self._claims = {key: holder for key, holder in self._claims.items() if holder != trial_id}

    def extracting(self) -> bool:
        return bool(self._claims)

    def save(self, trial_id: str, checkpoint: Checkpoint) -> None:
        self._checkpoints.write(trial_id, checkpoint)

    def checkpoint(self, trial_id: str) -> Checkpoint:
        return self._checkpoints.read(trial_id)

    def read(self, path: Path, offset: int) -> np.ndarray:
        return np.fromfile(path, np.uint8, PIECE_BYTES, offset=offset)


class RemoteSupplies:
    """A trial's way to the depot. On another node, files come through the object store into its own cache."""

    def __init__(self, depot: Any, node: str, gpus: bool, trial_id: str = "") -> None:
        self.depot, self.node, self.gpus, self.trial_id = depot, node, gpus, trial_id

    @classmethod
    @contextmanager
    def open(
        cls, supplies: LocalSupplies, checkpoints: Checkpoints, *, gpus: bool
    ) -> Iterator[RemoteSupplies]:
        node = ray.get_runtime_context().get_node_id()
        here = NodeAffinitySchedulingStrategy(node, soft=False)
        actor = ray.remote(Depot).options(
            num_cpus=0, max_concurrency=256, scheduling_strategy=here, max_restarts=-1, max_task_retries=-1
        )
        with supplies.cache.scratch() as private:
            file = private / "supplies"
            file.write_bytes(pickle.dumps(supplies))
            depot: Any = actor.remote(file, checkpoints)
            try:
                yield cls(depot, node, gpus)
            finally:
                ray.kill(depot)

    def of(self, trial_id: str) -> RemoteSupplies:
        return RemoteSupplies(self.depot, self.node, self.gpus, trial_id)

    def pixels(self, preparation: Preparation) -> Path:
        path = ray.get(self.depot.pixels.remote(preparation))
        return self._local(path, path.name)

    def weights(self, weights: Weights) -> Path:
        return self._local(weights.path, weights.digest + weights.path.suffix)

    def find(self, key: str) -> Path | None:
        path = ray.get(self.depot.find.remote(key))
        return path and self._local(path, path.name)

    def keep(self, key: str, arrays: Arrays) -> None:
        ray.get(self.depot.keep.remote(key, arrays))

    def claim(self, key: str) -> bool:
        return ray.get(self.depot.claim.remote(key, self.trial_id))

    def release(self) -> None:
        self.depot.release.remote(self.trial_id)

    def extracting(self) -> bool:
        return ray.get(self.depot.extracting.remote())

    def save(self, checkpoint: Checkpoint) -> None:
        ray.get(self.depot.save.remote(self.trial_id, checkpoint))

    def checkpoint(self) -> Checkpoint:
        return ray.get(self.depot.checkpoint.remote(self.trial_id))

    def accelerated(self, function: Callable[..., Arrays], *arguments: Any) -> Arrays:
        return ray.get(_on_gpu().remote(function, *arguments)) if self.gpus else function(*arguments)

    def _local(self, path: Path, name: str) -> Path:
        if ray.get_runtime_context().get_node_id() == self.node:
            return path
        cache = Cache.default()
        if not cache.find(name):
            # A node's trials ask for the same gigabytes at the same moment.
            with FileLock(cache.root / ".fetching.lock"):
                if not cache.find(name):
                    with cache.writing(name) as draft, draft.open("wb") as file:
                        while len(piece := ray.get(self.depot.read.remote(path, file.tell()))):
                            file.write(piece)
        return cache.root / name


def _call(function: Callable[..., Arrays], *arguments: Any) -> Arrays:
    return function(*arguments)


@cache
def _on_gpu() -> Any:
    # Ray would otherwise start a new process for each call that uses a GPU. The trial that waits for the
    # call lends it its CPU, and the call leaves that trial's placement group, which has no GPU.
    return ray.remote(num_cpus=0, num_gpus=1, max_calls=0, scheduling_strategy="DEFAULT")(_call)
