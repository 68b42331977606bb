"""The training loop of a network."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch.nn import functional

from farm.errors import FarmError
from farm.models.balancing import even_out
from farm.models.network import Network
from farm.spec.optimizers import find_optimizer
from farm.spec.space import chosen
from farm.training.device import autocast, batches_at_once
from farm.training.inputs import Images
from farm.training.snapshot import Snapshot, Training
from farm.training.stepping import ReplayingStepper, Stepper
from farm.training.stopping import Patience, stopping_split
from farm.training.task import Task
from farm.training.trial import Course, Phase, Trial

WARM_UP = 0.25  # the share of a one-cycle phase in which the rate climbs

# The rate, as a share of `lr`, at a share of the way through a phase.
SCHEDULES = {
    "constant": lambda done: 1.0,
    "cosine": lambda done: (1 + math.cos(math.pi * done)) / 2,
    "onecycle": lambda done: max(0.04, done / WARM_UP) if done < WARM_UP else (1 - done) / (1 - WARM_UP),
    "step": lambda done: 0.1 ** int(3 * done),
}


@dataclass(frozen=True)
class Epoch:
    """The batches that an epoch, or the start of the first, trained on."""

    labels: np.ndarray
    probabilities: np.ndarray
    last: bool = False
    state: Callable[[], bytes] | None = None


def train_epochs(
    network: Network, trial: Trial, images: Images, task: Task, fold: int, course: Course
) -> Iterator[Epoch]:
    """Train for a fold. At each yield the network is in evaluation mode."""
    device, config, seed = images.device, trial.config, trial.fold_seed(fold)
    rows, watched = _rows(trial, task, fold)
    generator = torch.Generator(device).manual_seed(seed)
    samples, targets = (
        torch.tensor(rows, device=device),
        torch.tensor(task.labels[rows], device=device).long(),
    )
    rarity = len(targets) / (network.classes * torch.bincount(targets))
    weights = rarity if config["balance"] == "weights" else None
    batch_size = int(str(config["batch_size"]))
    # BatchNorm cannot learn from a last batch of one image.
    length = len(rows) - (len(rows) % batch_size == 1)
    batches = math.ceil(length / batch_size)
    schedule = SCHEDULES[str(config["schedule"])]
    scaler = torch.GradScaler(device.type, enabled=trial.precision == "fp16")

    @torch.no_grad()
    def watched_loss() -> float:
        logits = network.classify(images.through(network.embed, watched))
        return functional.cross_entropy(
            logits, torch.tensor(task.labels[watched], device=device).long(), weights
        ).item()

    def drawn(order: torch.Tensor) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        for some in order.split(batch_size * batches_at_once(trial.size, batch_size)):
            inputs = images.batch(samples[some], generator)
            yield from zip(inputs.split(batch_size), targets[some].split(batch_size), strict=True)

    def learn(inputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        with autocast(trial.precision):
            logits = network(inputs)
        loss = functional.cross_entropy(logits, labels, weights, reduction="sum") / len(labels)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        return logits.detach()

    def start_epoch() -> None:
        network.train()
        for module in frozen:
            module.training = False  # which keeps BatchNorm's statistics

    def so_far() -> Epoch:
        network.eval()
        probabilities = torch.cat(outputs).softmax(1).cpu().numpy()
        if not np.isfinite(probabilities).all():
            raise FarmError(f"the loss became NaN at lr {phase.lr:g}. A lower rate may cure it.")
        return Epoch(targets[order[: len(probabilities)]].cpu().numpy(), probabilities)

    saved = Snapshot(course.state) if course.state else None
    early = list(course.early) if fold == 0 and not saved else []
    for number, phase in list(enumerate(trial.phases))[saved.phase if saved else 0 :]:
        frozen = network.freeze(phase.unfreeze)
        optimizer = _optimizer(network, trial, phase)
        patience = (
            Patience(network, config["patience"], watched_loss)
            if isinstance(config["patience"], int)
            else None
        )
        training, first = Training(network, optimizer, scaler, generator, patience), 0
        if saved:
            training.restore(saved)
            first, saved = saved.epoch, None
        replayed = course.cuda_graph and images.on_gpu and optimizer.defaults.get("fused")
        step = (ReplayingStepper if replayed else Stepper)(learn, optimizer)
        for epoch in range(first, phase.epochs):
            start_epoch()
            if config["balance"] == "sampling":
                order = torch.multinomial(rarity[targets], length, replacement=True, generator=generator)
            else:
                order = torch.randperm(len(rows), device=device, generator=generator)[:length]
            outputs: list[torch.Tensor] = []
            for index, batch in enumerate(drawn(order), epoch * batches):
                outputs.append(step(*batch, phase.lr * schedule(index / (phase.epochs * batches))))
                while early and len(outputs) >= early[0] * batches:
                    del early[0]
                    yield so_far()
                    start_epoch()
            whole, ended = so_far(), epoch == phase.epochs - 1
            ended = patience.ends_phase(last=ended) if patience else ended
            if ended and number == len(trial.phases) - 1:
                yield replace(whole, last=True)
            elif trial.has_own("optimizer"):  # its state may be more than tensors
                yield whole
            else:
                following = (number + 1, 0) if ended else (number, epoch + 1)
                yield replace(whole, state=partial(training.snapshot, *following))
            if ended:
                break


def _rows(trial: Trial, task: Task, fold: int) -> tuple[np.ndarray, np.ndarray]:
    """The samples of one epoch, and those that early stopping watches."""
    seed = trial.fold_seed(fold)
    rows, watched = task.split(fold)[0], np.zeros(0, int)
    if trial.config["patience"] != "none":
        rows, watched = stopping_split(task, fold, seed)
    if trial.augments:
        rows = np.concatenate([rows, task.leaked_views(fold)])
    if trial.config["balance"] == "augment":
        rows = rows[even_out(task.labels[rows], np.random.default_rng(seed))]
    return rows, watched


def _optimizer(network: Network, trial: Trial, phase: Phase) -> torch.optim.Optimizer:
    name, settings = chosen(trial.config, "optimizer")
    row = find_optimizer(name)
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
