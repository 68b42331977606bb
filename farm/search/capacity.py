"""What the nodes of a Ray cluster can run, and what each trial asks of them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from farm.errors import SettingError
from farm.search.backbones import Backbones
from farm.spec.models import NATIVE, RANDOM
from farm.spec.search import Search
from farm.spec.space import extremes

MEMORY_PER_TRIAL = 1.5 * 2**30
VANILLA_SHARE, SMALL_SHARE = 0.25, 0.5  # of a GPU
SMALL_WEIGHTS = 50 * 10**6  # bytes, which takes in ResNet18 and DenseNet121
_APPLE = re.compile(r"accelerator_type:M\d(-\w+)?")


@dataclass(frozen=True)
class Node:
    cpus: int
    gpus: int
    memory: float | None  # bytes, if known

    @classmethod
    def of(cls, resources: Mapping[str, float]) -> Node:
        # Ray counts Apple's GPU, which farm does not use. Trials would queue for it and leave cores idle.
        gpus = 0 if any(map(_APPLE.fullmatch, resources)) else int(resources.get("GPU", 0))
        return cls(int(resources.get("CPU", 0)), gpus, resources.get("memory"))

    def slots(self, gpu: float) -> int:
        """How many trials run at once, if each takes a core and this share of a GPU."""
        most = min(self.cpus, self.gpus * int(1 / gpu)) if gpu else self.cpus
        return most if self.memory is None else min(most, max(1, int(self.memory // MEMORY_PER_TRIAL)))


@dataclass(frozen=True)
class Capacity:
    up: Sequence[Node]
    most: Sequence[Node] = ()  # the nodes, once the autoscaler has added all that it may
    unseen_workers: bool = False  # there should be workers, and only they can say what they have

    @classmethod
    def of(cls, up: Sequence[Node], launched_with: Mapping[str, Any]) -> Capacity:
        """`launched_with` is the cluster's file as `ray up` leaves it on the head, or empty."""
        kinds, head = launched_with.get("available_node_types", {}), launched_with.get("head_node_type")
        most = [Node.of(kinds[head].get("resources", {}))] if kinds else []
        room, unseen = launched_with.get("max_workers", 0), False
        # The cap is on all kinds together. Those with GPUs come first, so that it never hides them.
        for kind in sorted(kinds.values(), key=lambda kind: -kind.get("resources", {}).get("GPU", 0)):
            count = min(room, kind.get("max_workers", 0))
            most += [Node.of(kind.get("resources", {}))] * count
            room -= count
            unseen |= not kind.get("resources") and kind.get("min_workers", 0) > 0
        return cls(up, most, unseen and len(up) == 1)

    def slots_up(self, gpu: float) -> int:
        return sum(node.slots(gpu) for node in self.up)

    def slots(self, gpu: float) -> int:
        """Including the nodes to come, because the autoscaler adds nodes only for trials that wait."""
        return max(self.slots_up(gpu), sum(node.slots(gpu) for node in self.most))

    @property
    def cpus(self) -> int:
        return max(sum(node.cpus for node in nodes) for nodes in (self.up, self.most))

    @property
    def gpus(self) -> int:
        """Those on nodes that can run a trial."""
        return max(sum(node.gpus for node in nodes if node.cpus) for nodes in (self.up, self.most))


def gpu_share(search: Search, backbones: Backbones, *, gpus: bool) -> float:
    """How much of a GPU each trial of a search takes."""
    if (search.gpu or search.cuda_graph) and not gpus:
        raise SettingError(
            ("searches", search.name, "gpu" if search.gpu else "cuda_graph"),
            "no node has a GPU, and none can be added. Remove this to train on CPUs, or use a cluster.",
        )
    if search.gpu:
        return search.gpu
    if not (gpus and search.network):
        return 0
    if search.model == "vanilla":
        return VANILLA_SHARE
    small = (
        file != RANDOM
        and backbones.weights(backbones.describe(name, NATIVE), file, 0).path.stat().st_size < SMALL_WEIGHTS
        for name, _ in extremes(search.space, "backbone")
        for file, _ in extremes(search.space, f"backbone.{name}.weights")
    )
    return SMALL_SHARE if all(small) else 1
