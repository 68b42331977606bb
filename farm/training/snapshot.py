"""All that a network's training needs to go on from the end of an epoch, as if it had never stopped."""

import json
from collections import defaultdict
from dataclasses import dataclass

import torch
from safetensors.torch import load, save
from torch import nn

from farm.training.stopping import Patience

Tensors = dict[str, torch.Tensor]


@dataclass(frozen=True)
class Training:
    """What changes while one phase trains."""

    network: nn.Module
    optimizer: torch.optim.Optimizer
    scaler: torch.GradScaler
    generator: torch.Generator
    patience: Patience | None

    def snapshot(self, phase: int, epoch: int) -> bytes:
        """`phase` and `epoch` are the next to run, counted from 0."""
        patience = self.patience
        facts = {"phase": phase, "epoch": epoch, "scaler": self.scaler.state_dict()}
        parts = {
            "network": self.network.state_dict(),
            "random": {"batches": self.generator.get_state(), "dropout": self._dropout.get_state()},
        }
        if epoch:  # a new phase has a new optimizer and a new patience
            parts |= {f"optimizer{n}": state for n, state in self.optimizer.state_dict()["state"].items()}
            if patience:
                parts["best"], facts["patience"] = patience.best, (patience.lowest, patience.waited)
        parts["facts"] = {"json": torch.tensor(list(json.dumps(facts).encode()), dtype=torch.uint8)}
        return save(
            {
                f"{part}/{name}": tensor.to("cpu", copy=True, memory_format=torch.contiguous_format)
                for part, tensors in parts.items()
                for name, tensor in tensors.items()
            }
        )

    def restore(self, snapshot: Snapshot) -> None:
        parts = snapshot.parts
        self.network.load_state_dict(parts["network"])
        self.scaler.load_state_dict(snapshot.facts["scaler"])
        self.generator.set_state(parts["random"]["batches"])
        self._dropout.set_state(parts["random"]["dropout"])
        parameters = [each for group in self.optimizer.param_groups for each in group["params"]]
        state = {
            # Fused optimizers take it for granted that a moment is laid out like its parameter.
            index: {
                name: torch.empty_like(parameter).copy_(value) if value.shape == parameter.shape else value
                for name, value in parts[f"optimizer{index}"].items()
            }
            for index, parameter in enumerate(parameters)
            if f"optimizer{index}" in parts
        }
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state})
        if self.patience and "best" in parts:
            self.patience.best = parts["best"]
            self.patience.lowest, self.patience.waited = snapshot.facts["patience"]

    @property
    def _dropout(self) -> torch.Generator:
        if self.generator.device.type == "cuda":
            return torch.cuda.default_generators[torch.cuda.current_device()]
        return torch.default_generator


class Snapshot:
    def __init__(self, saved: bytes) -> None:
        self.parts: defaultdict[str, Tensors] = defaultdict(dict)
        for key, tensor in load(saved).items():
            part, name = key.split("/", 1)
            self.parts[part][name] = tensor
        self.facts = json.loads(bytes(self.parts["facts"]["json"].tolist()))
        self.phase: int = self.facts["phase"]
        self.epoch: int = self.facts["epoch"]
