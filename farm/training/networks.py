"""A trial of a network: it is trained anew for each fold."""

import time
from collections.abc import Iterator

import numpy as np
import torch

from farm.cache import digest
from farm.models.network import Network
from farm.spec.classifiers import SOFTMAX
from farm.training.building import build_network
from farm.training.features import fit_on_rows
from farm.training.fitting import Epoch, train_epochs
from farm.training.inputs import Images, resident_pixels
from farm.training.supplies import Arrays, Supplies, recall
from farm.training.task import Task
from farm.training.trial import Costs, Step, Trial


def network_steps(trial: Trial, task: Task, supplies: Supplies, *, share: bool) -> Iterator[Step]:
    """With `share`, each epoch's results are kept for the trials that differ only in their classifier."""
    own_head = trial.config["classifier"] == SOFTMAX
    for fold in range(task.folds):
        epochs = _epochs(trial, task, supplies, fold, with_features=share or not own_head)
        if share:
            epochs = _shared(
                epochs,
                [digest(trial.key("classifier"), fold, n) for n in range(trial.steps_per_fold)],
                supplies,
            )
        seconds = 0.0
        for epoch, arrays in enumerate(epochs, 1):
            seconds += arrays["seconds"].item()
            final = costs = None
            if arrays["last"]:
                final, latency = arrays["held_out"], arrays["latency_ms"].item()
                if not own_head:
                    began = time.perf_counter()
                    classifier = fit_on_rows(trial, task, arrays["train_features"], task.split(fold)[0], fold)
                    seconds += time.perf_counter() - began
                    final = classifier.predict(arrays["held_out_features"])
                    latency += classifier.latency_ms(arrays["held_out_features"])
                if fold == task.folds - 1:
                    costs = Costs(seconds, None, arrays["parameters"].item(), latency)
            yield Step(fold, epoch, arrays["held_out"], (arrays["seen_labels"], arrays["seen"]), final, costs)


def start_training(
    trial: Trial, task: Task, supplies: Supplies, fold: int
) -> tuple[Network, Images, Iterator[Epoch]]:
    """A fresh network for a fold, its images, and an iterator that trains it an epoch at a time."""
    images = Images(trial, resident_pixels(supplies.pixels(trial.preparation)))
    torch.manual_seed(trial.fold_seed(fold))
    network = build_network(
        trial, len(task.classes), supplies.weights(trial.weights) if trial.weights else None
    )
    return network, images, train_epochs(network, trial, images, task, fold)


@torch.no_grad()
def own_probabilities(network: Network, features: torch.Tensor) -> np.ndarray:
    return network.classify(features).softmax(1).cpu().numpy()


def _shared(epochs: Iterator[Arrays], keys: list[str], supplies: Supplies) -> Iterator[Arrays]:
    """Replay the epochs that another trial ran. If that one stopped short, train from the start."""
    replayed = 0
    while kept := recall(supplies, keys[replayed]):
        replayed += 1
        yield kept
        if kept["last"]:
            return
    for epoch, arrays in enumerate(epochs):
        if epoch >= replayed:
            supplies.keep(keys[epoch], arrays)
            yield arrays


def _epochs(
    trial: Trial, task: Task, supplies: Supplies, fold: int, *, with_features: bool
) -> Iterator[Arrays]:
    train, held = task.split(fold)
    network, images, epochs = start_training(trial, task, supplies, fold)
    began = time.perf_counter()
    for epoch in epochs:
        arrays = {"seconds": np.array(time.perf_counter() - began), "last": np.array(epoch.last)}
        arrays |= {"seen_labels": epoch.labels, "seen": epoch.probabilities}
        features = images.through(network.embed, held)
        arrays["held_out"] = own_probabilities(network, features)
        if epoch.last:
            arrays["parameters"] = np.array(network.parameter_count)
            arrays["latency_ms"] = np.array(images.latency_ms(network))
            if with_features:
                arrays["held_out_features"] = features.cpu().numpy()
                arrays["train_features"] = images.through(network.embed, train).cpu().numpy()
        yield arrays
        began = time.perf_counter()
