"""Watching the nodes of the Ray that this process has joined."""

import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ray
from ruamel.yaml import YAML

from farm.errors import FarmError
from farm.garbage import collect_rarely
from farm.progress import Progress
from farm.search.capacity import Capacity, Node
from farm.training.processor import Hardware, describe_cpu

LAUNCH_FILE = "~/ray_bootstrap_config.yaml"  # where `ray up` puts the cluster's file, on the head
LOOK_SECONDS = 2.0
PATIENCE_MINUTES = 30.0


class Nodes:
    def __init__(self, progress: Progress, *, joined: bool) -> None:
        """Only a Ray that farm has `joined`, and not started, can have an autoscaler."""
        self.progress = progress
        file = Path(LAUNCH_FILE).expanduser()
        self._launched_with = YAML(typ="safe").load(file) if joined and file.exists() else {}
        self._looked, self._lacking_since = -math.inf, math.inf
        while self.capacity.unseen_workers:
            self._lack("of the cluster's workers")
            time.sleep(LOOK_SECONDS)
        self._lacking_since = math.inf
        if not self.capacity.slots(0):
            raise FarmError("no node of this Ray has a CPU, and none can be added. Add a worker to it.")
        # Settled once, so that GPU work waits for a lost GPU and does not move to CPUs.
        self.gpus = self.capacity.gpus > 0

    @property
    def capacity(self) -> Capacity:
        if time.monotonic() - self._looked >= LOOK_SECONDS:
            up = [Node.of(node["Resources"]) for node in ray.nodes() if node["Alive"]]
            self._capacity, self._looked = Capacity.of(up, self._launched_with), time.monotonic()
        return self._capacity

    def expect(self, gpu: float) -> None:
        """Call while trials wait. It says when no node could run one, and in the end gives up."""
        if self.capacity.slots_up(gpu):
            self._lacking_since = math.inf
        else:
            self._lack(f"node with a {'GPU' if gpu else 'CPU for trials'}")

    def first_done(self, tasks: Sequence[Any], gpu: float) -> Any:
        while not (done := ray.wait(list(tasks), timeout=LOOK_SECONDS)[0]):
            self.expect(gpu)
        return done[0]

    def hardware(self) -> Hardware:
        """Ask a worker of the kind that will run the networks."""
        if not self.gpus:
            return ray.get(self.first_done([ray.remote(describe_cpu).remote()], 0))
        hardware, cuda = ray.get(self.first_done([ray.remote(num_gpus=1)(_describe_gpu).remote()], 1))
        if not cuda:
            self.progress.note(
                "Ray counts a GPU that torch cannot use, so networks will run on that node's CPU, a few at a "
                "time. Check NVIDIA's driver there, and that torch is not a build for CPUs alone."
            )
        return hardware

    def _lack(self, what: str) -> None:
        if self._lacking_since == math.inf:
            self._lacking_since = time.monotonic()
            self.progress.note(f"Waiting for one {what}.")
        elif time.monotonic() - self._lacking_since > 60 * PATIENCE_MINUTES:
            raise FarmError(
                f"Not one {what} came up in {PATIENCE_MINUTES:g} minutes. 'ray monitor' with the cluster's "
                "file shows why. Finished trials are kept, and the same command goes on from here."
            )


def _describe_gpu() -> tuple[Hardware, bool]:
    collect_rarely()
    from farm.training.device import current_device, describe_hardware

    return describe_hardware(), current_device().type == "cuda"
