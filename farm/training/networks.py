"""A trial of a network: it is trained anew for each fold."""

import time
from collections.abc import Callable, Iterator

import numpy as np
import torch

from farm.cache import digest
from farm.models.network import Network
from farm.spec.classifiers import SOFTMAX
from farm.training.building import build_network
from farm.training.fitting import Epoch, train_epochs
from farm.training.inputs import Images, resident_pixels
from farm.training.supplies import Arrays, Supplies, recall
from farm.training.task import Task
from farm.training.trial import Costs, Course, Step, Trial

Epochs = Iterator[tuple[Arrays, Callable[[], bytes] | None]]  # each one's results, and its `Step.state`
WHOLE = Course()


def network_steps(trial: Trial, task: Task, supplies: Supplies, course: Course) -> Iterator[Step]:
    own_head = trial.config["classifier"] == SOFTMAX
    for fold in range(course.fold, task.folds):
        if fold > course.fold:
            course = Course(course.share, cuda_graph=course.cuda_graph)
        marks = [*(course.early if fold == 0 else ()), *range(1, trial.steps_per_fold + 1)]
        marks = [mark for mark in marks if mark > course.epochs_done]
        epochs = _epochs(trial, task, supplies, fold, course, with_features=course.share or not own_head)
        if course.share:
            epochs = _shared(
                epochs, [digest(trial.key("classifier"), fold, mark) for mark in marks], supplies
            )
        seconds = course.seconds
        for epoch, (arrays, state) in zip(marks, epochs, strict=False):  # patience may end it sooner
            seconds += arrays["seconds"].item()
            final = costs = None
            if arrays["last"]:
                final, latency = arrays["held_out"], arrays["latency_ms"].item()
                if not own_head:
                    from farm.training.features import fit_on_rows

                    began = time.perf_counter()
                    classifier = fit_on_rows(trial, task, arrays["train_features"], task.split(fold)[0], fold)
                    seconds += time.perf_counter() - began
                    final = classifier.predict(arrays["held_out_features"])
                    latency += classifier.latency_ms(arrays["held_out_features"])
                if fold == task.folds - 1:
                    costs = Costs(seconds, None, arrays["parameters"].item(), latency)
            trained = arrays["seen_labels"], arrays["seen"]
            yield Step(fold, epoch, arrays["held_out"], trained, final, costs, state)


def start_training(
    trial: Trial, task: Task, supplies: Supplies, fold: int, course: Course = WHOLE
) -> tuple[Network, Images, Iterator[Epoch]]:
    """A fresh network for a fold, its images, and an iterator that trains it an epoch at a time."""
    images = Images(trial, resident_pixels(supplies.pixels(trial.preparation)))
    torch.manual_seed(trial.fold_seed(fold))
    network = build_network(
        trial, len(task.classes), supplies.weights(trial.weights) if trial.weights else None
    )
    return network, images, train_epochs(network, trial, images, task, fold, course)


@torch.no_grad()
def own_probabilities(network: Network, features: torch.Tensor) -> np.ndarray:
    return network.classify(features).softmax(1).cpu().numpy()


def _shared(epochs: Epochs, keys: list[str], supplies: Supplies) -> Epochs:
    """Replay the epochs that another trial ran. If that one stopped short, train from the start."""
    replayed = 0
    while kept := recall(supplies, keys[replayed]):
        replayed += 1
        yield kept, None
        if kept["last"]:
            return
    for epoch, (arrays, state) in enumerate(epochs):
        if epoch >= replayed:
            supplies.keep(keys[epoch], arrays)
            yield arrays, state


def _epochs(
    trial: Trial, task: Task, supplies: Supplies, fold: int, course: Course, *, with_features: bool
) -> Epochs:
    train, held = task.split(fold)
    network, images, epochs = start_training(trial, task, supplies, fold, course)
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
        yield arrays, epoch.state
        began = time.perf_counter()
