"""Taking training steps, plainly or from a CUDA graph, whose one launch replaces many small kernels."""

from collections.abc import Callable
from functools import partial

import torch

Learn = Callable[[torch.Tensor], torch.Tensor]  # one step on a batch of row numbers, giving its logits

# The first steps run as they are. They make the optimizer's state and let cuDNN choose its kernels.
WARM_UP_STEPS = 3


class Stepper:
    """Takes training steps, each at its own rate."""

    def __init__(self, learn: Learn, optimizer: torch.optim.Optimizer) -> None:
        self.learn, self.optimizer = learn, optimizer

    def __call__(self, batch: torch.Tensor, rate: float) -> torch.Tensor:
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        return self.learn(batch)


class ReplayingStepper(Stepper):
    """A graph reads and writes fixed addresses, so the batch and the rate are copied into place.

    The optimizer must be fused, and hold any state that is to be restored.
    """

    def __init__(self, learn: Learn, optimizer: torch.optim.Optimizer, batch_size: int) -> None:
        super().__init__(learn, optimizer)
        device = optimizer.param_groups[0]["params"][0].device
        self.batch = torch.zeros(batch_size, dtype=torch.long, device=device)
        self.rate = torch.zeros((), device=device)
        for group in optimizer.param_groups:
            group["lr"], group["capturable"] = self.rate, True
        self.graph, self.steps = Graph(partial(learn, self.batch)), 0

    def __call__(self, batch: torch.Tensor, rate: float) -> torch.Tensor:
        self.rate.fill_(rate)
        if len(batch) < len(self.batch):
            return self.learn(batch)
        self.batch.copy_(batch)
        self.steps += 1
        return (self.graph.warm_up() if self.steps <= WARM_UP_STEPS else self.graph.replay()).clone()


class Graph:
    """Either method does the work once. The result of `replay` is overwritten by the next."""

    def __init__(self, work: Callable[[], torch.Tensor]) -> None:
        self.work, self.stream, self.graph = work, torch.cuda.Stream(), torch.cuda.CUDAGraph()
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
