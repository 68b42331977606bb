"""The training loop of a network."""

import copy
import math
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from farm.errors import FarmError
from farm.models.catalog import Backbone
from farm.models.folding import Pair, compact, widen_slow_convolutions
from farm.models.network import Network
from farm.spec.optimizers import OPTIMIZERS, Optimizer
from farm.spec.space import chosen
from farm.training.device import DTYPES, autocast, current_device
from farm.training.inputs import Images, pretrained
from farm.training.trial import Phase, Trial

WARM_UP = 0.25  # the share of a one-cycle phase in which the rate climbs

# The rate, as a share of `lr`, at a share of the way through a phase.
SCHEDULES = {
    "constant": lambda done: 1.0,
    "cosine": lambda done: (1 + math.cos(math.pi * done)) / 2,
    "onecycle": lambda done: max(0.04, done / WARM_UP) if done < WARM_UP else (1 - done) / (1 - WARM_UP),
    "step": lambda done: 0.1 ** int(3 * done),
}


def build_network(trial: Trial, classes: int, weights: Path) -> Network:
    """A fresh network on the device. Its head is drawn from torch's global generator."""
    original, pairs = _pretrained(trial.backbone, weights, trial.weights.digest)
    head: dict[str, Any] = {name: trial.config[name] for name in ("attention", "head", "dense", "dropout")}
    network = Network(copy.deepcopy(original), size=trial.backbone.size, classes=classes, **head)
    never = min(_first_trained_stage(trial, phase) for phase in trial.phases)
    frozen = {name for name, stage in network.stages.items() if stage < never}
    compact(network.backbone, pairs, frozen, DTYPES[trial.precision])
    if current_device().type == "cpu":
        widen_slow_convolutions(network.backbone, frozen)
    return network.to(current_device(), memory_format=torch.channels_last).eval()  # type: ignore[call-overload]


def train_epochs(
    network: Network, trial: Trial, images: Images, rows: np.ndarray, labels: np.ndarray, seed: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Train on `rows`, whose classes are `labels`.

    After each epoch the network is in evaluation mode, and this yields the labels and the
    probabilities of the batches that it saw.
    """
    device, config = images.device, trial.config
    generator = torch.Generator(device).manual_seed(seed)
    samples, targets = torch.tensor(rows, device=device), torch.tensor(labels, device=device).long()
    rarity = len(targets) / (network.output.out_features * torch.bincount(targets))
    weights = rarity if config["balance"] == "weights" else None
    batch_size = int(str(config["batch_size"]))
    # BatchNorm cannot learn from a last batch of one image.
    length = len(rows) - (len(rows) % batch_size == 1)
    batches = math.ceil(length / batch_size)
    schedule = SCHEDULES[str(config["schedule"])]
    scaler = torch.GradScaler(device.type, enabled=trial.precision == "fp16")

    for phase in trial.phases:
        frozen = _freeze(network, _first_trained_stage(trial, phase))
        optimizer = _optimizer(network, trial, phase)
        for epoch in range(phase.epochs):
            network.train()
            for module in frozen:
                module.training = False  # which keeps BatchNorm's statistics
            if config["balance"] == "sampling":
                order = torch.multinomial(rarity[targets], length, replacement=True, generator=generator)
            else:
                order = torch.randperm(len(rows), device=device, generator=generator)[:length]
            outputs = []
            for index, batch in enumerate(order.split(batch_size), epoch * batches):
                for group in optimizer.param_groups:
                    group["lr"] = phase.lr * schedule(index / (phase.epochs * batches))
                inputs = images.batch(samples[batch], generator)
                with autocast(trial.precision):
                    logits = network(inputs)
                loss = functional.cross_entropy(logits, targets[batch], weights, reduction="sum") / len(batch)
                scaler.scale(loss).backward()
                scaler.step(optimizer)
                scaler.update()
                optimizer.zero_grad()
                outputs.append(logits.detach())
            network.eval()
            probabilities = torch.cat(outputs).softmax(1).cpu().numpy()
            if not np.isfinite(probabilities).all():
                raise FarmError(f"the loss became NaN at lr {phase.lr:g}. A lower rate may cure it.")
            yield targets[order].cpu().numpy(), probabilities


@lru_cache(maxsize=1)
def _pretrained(backbone: Backbone, weights: Path, _digest: str) -> tuple[nn.Module, list[Pair]]:
    with torch.random.fork_rng([]):  # so that a head does not depend on whether this was cached
        return pretrained(backbone, weights)


def _first_trained_stage(trial: Trial, phase: Phase) -> int:
    stages = trial.backbone.stages
    return stages - (
        phase.unfreeze if isinstance(phase.unfreeze, int) else {"head": 0, "all": stages}[phase.unfreeze]
    )


def _freeze(network: Network, first_trained: int) -> list[nn.Module]:
    """Let only the stages from `first_trained` up learn. Returns the modules below."""
    frozen = []
    for name, module in network.backbone.named_modules():
        learns = network.stages[name] >= first_trained
        for parameter in module.parameters(recurse=False):
            parameter.requires_grad_(learns)
        if not learns:
            frozen.append(module)
    return frozen


def _optimizer(network: Network, trial: Trial, phase: Phase) -> torch.optim.Optimizer:
    name, settings = chosen(trial.config, "optimizer")
    row = OPTIMIZERS.get(name) or Optimizer("your own", name)
    if "beta1" in row.parameters:
        settings["betas"] = (settings.pop("beta1"), settings.pop("beta2"))  # type: ignore[assignment]
    learning = [parameter for parameter in network.parameters() if parameter.requires_grad]
    groups = [
        {
            "params": [each for each in learning if each.ndim > 1],
            "weight_decay": trial.config["weight_decay"],
        },
        {"params": [each for each in learning if each.ndim <= 1], "weight_decay": 0.0},
    ]
    return row.load()(groups, lr=phase.lr, **row.fixed, **settings)
