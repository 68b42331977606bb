"""Taking training steps, plainly or from a CUDA graph, whose one launch replaces many small kernels."""

from collections.abc import Callable
from functools import cache, partial

import torch

Learn = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]  # one step on images and labels, giving logits

# The first steps run as they are. They make the optimizer's state and let cuDNN choose its kernels.
WARM_UP_STEPS = 3


class Stepper:
    """Takes training steps, each at its own rate."""

    def __init__(self, learn: Learn, optimizer: torch.optim.Optimizer) -> None:
        self.learn, self.optimizer = learn, optimizer

    def __call__(self, images: torch.Tensor, labels: torch.Tensor, rate: float) -> torch.Tensor:
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        return self.learn(images, labels)


class ReplayingStepper(Stepper):
    """A graph reads and writes fixed addresses, so the batch and the rate are copied into place.

    The optimizer must be fused, and hold any state that is to be restored.
    """

    def __init__(self, learn: Learn, optimizer: torch.optim.Optimizer) -> None:
        super().__init__(learn, optimizer)
        self.rate = torch.zeros((), device=optimizer.param_groups[0]["params"][0].device)
        for group in optimizer.param_groups:
            group["lr"], group["capturable"] = self.rate, True
        self.steps = 0

    def __call__(self, images: torch.Tensor, labels: torch.Tensor, rate: float) -> torch.Tensor:
        self.rate.fill_(rate)
        if not self.steps:
            self.images, self.labels = torch.empty_like(images), torch.empty_like(labels)
            self.graph = Graph(partial(self.learn, self.images, self.labels))
        if len(labels) < len(self.labels):
            return self.learn(images, labels)
        self.images.copy_(images)
        self.labels.copy_(labels)
        self.steps += 1
        return (self.graph.warm_up() if self.steps <= WARM_UP_STEPS else self.graph.replay()).clone()


class Graph:
    """Either method does the work once. The result of `replay` is overwritten by the next."""

    def __init__(self, work: Callable[[], torch.Tensor]) -> None:
        self.work, self.stream, self.graph = work, _side_stream(), torch.cuda.CUDAGraph()
        self.result: torch.Tensor | None = None

    def warm_up(self) -> torch.Tensor:
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            result = self.work()
        torch.cuda.current_stream().wait_stream(self.stream)
        return result

    def replay(self) -> torch.Tensor:
        if self.result is None:
            # Ray's own threads go on while this one captures.
            with torch.cuda.graph(self.graph, stream=self.stream, capture_error_mode="thread_local"):
                self.result = self.work()
        self.graph.replay()
        return self.result


@cache
def _side_stream() -> torch.cuda.Stream:
    """One for all trials, because cuBLAS keeps a workspace for every stream that it has met."""
    return torch.cuda.Stream()
