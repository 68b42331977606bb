"""A trial of a network: it is trained anew for each fold."""

from collections.abc import Iterator

import numpy as np
import torch

from farm.cache import digest
from farm.spec.classifiers import SOFTMAX
from farm.training.features import fit_on_views
from farm.training.fitting import build_network, train_epochs
from farm.training.inputs import Images, resident_pixels
from farm.training.supplies import Arrays, Supplies, recall
from farm.training.task import Task
from farm.training.trial import Step, Trial


def network_steps(trial: Trial, task: Task, supplies: Supplies, *, share: bool) -> Iterator[Step]:
    """With `share`, each epoch's results are kept for the trials that differ only in their classifier."""
    own_head = trial.config["classifier"] == SOFTMAX
    for fold in range(task.folds):
        epochs = (
            _shared_epochs(trial, task, supplies, fold)
            if share
            else _epochs(trial, task, supplies, fold, not own_head)
        )
        for epoch, arrays in enumerate(epochs, 1):
            final = None
            if epoch == trial.steps_per_fold:
                final = arrays["held_out"]
                if not own_head:
                    classifier = fit_on_views(
                        trial, task, [arrays["train_features"]], task.split(fold)[0], fold
                    )
                    final = classifier.predict(arrays["held_out_features"])
            yield Step(fold, epoch, arrays["held_out"], (arrays["seen_labels"], arrays["seen"]), final)


def _shared_epochs(trial: Trial, task: Task, supplies: Supplies, fold: int) -> Iterator[Arrays]:
    """Replay the epochs that another trial ran. If that one stopped short, train from the start."""
    network = trial.key("classifier")
    keys = [digest(network, fold, epoch) for epoch in range(trial.steps_per_fold)]
    replayed = 0
    while replayed < len(keys) and (arrays := recall(supplies, keys[replayed])):
        replayed += 1
        yield arrays
    if replayed < len(keys):
        for epoch, arrays in enumerate(_epochs(trial, task, supplies, fold, True)):
            if epoch >= replayed:
                supplies.keep(keys[epoch], arrays)
                yield arrays


def _epochs(trial: Trial, task: Task, supplies: Supplies, fold: int, with_features: bool) -> Iterator[Arrays]:
    train, held = task.split(fold)
    images = Images(trial, resident_pixels(supplies.pixels(trial.preparation)))
    seed = trial.fold_seed(fold)
    torch.manual_seed(seed)
    network = build_network(trial, len(task.classes), supplies.weights(trial.weights))
    for epoch, seen in enumerate(train_epochs(network, trial, images, train, task.labels[train], seed), 1):
        features = images.through(network.embed, held)
        with torch.no_grad():
            held_out = network.classify(features).softmax(1)
        arrays: dict[str, np.ndarray] = {
            "held_out": held_out.cpu().numpy(),
            "seen_labels": seen[0],
            "seen": seen[1],
        }
        if with_features and epoch == trial.steps_per_fold:
            arrays["held_out_features"] = features.cpu().numpy()
            arrays["train_features"] = images.through(network.embed, train).cpu().numpy()
        yield arrays
