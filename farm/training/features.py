"""A trial on frozen features: one classifier fit for each fold."""

import math
import time
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median

import numpy as np

from farm.cache import digest
from farm.errors import FarmError
from farm.models.balancing import topping_up
from farm.models.classifiers import FittedClassifier, fit_classifier
from farm.spec.space import chosen
from farm.training.supplies import Arrays, Supplies, recall
from farm.training.task import Task
from farm.training.trial import Costs, Step, Trial

# Features are extracted in chunks, so that every trial that waits for them can take a share.
SMALLEST_CHUNK, MOST_CHUNKS = 64, 64
MEMORY_FOR_FEATURES = 512 << 20


@dataclass(frozen=True)
class View:
    """The features of every sample, as it is or under one draw of the augmentation."""

    features: np.ndarray  # (samples, features)
    seconds: float
    parameters: int
    latency_ms: float


_recent: OrderedDict[str, View] = OrderedDict()


def features_steps(trial: Trial, task: Task, supplies: Supplies, first_fold: int) -> Iterator[Step]:
    views = feature_views(trial, len(task.labels), supplies)
    plain, seconds = views[0], []
    for fold in range(first_fold, task.folds):
        held = task.split(fold)[1]
        began = time.perf_counter()
        classifier = fit_on_views(trial, task, views, fold)
        seconds.append(time.perf_counter() - began)
        probabilities, costs = classifier.predict(plain.features[held]), None
        if fold == task.folds - 1:
            latency = plain.latency_ms + classifier.latency_ms(plain.features)
            costs = Costs(median(seconds), sum(view.seconds for view in views), plain.parameters, latency)
        yield Step(fold, None, probabilities, final=probabilities, costs=costs)


def fit_on_views(trial: Trial, task: Task, views: list[View], fold: int) -> FittedClassifier:
    """Fit the trial's classifier on a fold's training images and their augmented views."""
    train = task.split(fold)[0]
    plain, *augmented = views
    sources = np.concatenate([train, task.leaked_views(fold)])
    rows = np.tile(sources, len(augmented))
    extra = np.concatenate([plain.features[:0], *(view.features[sources] for view in augmented)])
    if trial.config["balance"] == "augment" and augmented:
        kept = topping_up(task.labels[train], task.labels[rows], np.random.default_rng(trial.fold_seed(fold)))
        rows, extra = rows[kept], extra[kept]
    return fit_on_rows(
        trial, task, np.concatenate([plain.features[train], extra]), np.concatenate([train, rows]), fold
    )


def fit_on_rows(
    trial: Trial, task: Task, features: np.ndarray, rows: np.ndarray, fold: int
) -> FittedClassifier:
    """Fit the trial's classifier on (len(rows), features)."""
    balance = str(trial.config["balance"])
    return fit_classifier(
        *chosen(trial.config, "classifier"),
        features,
        task.labels[rows],
        task.groups[rows],
        # Where no views have evened out the classes, repeats do.
        balance="sampling" if balance == "augment" else balance,
        seed=trial.fold_seed(fold),
    )


def feature_views(trial: Trial, samples: int, supplies: Supplies) -> list[View]:
    """The features of every image, then those of each augmented view.

    An image's features depend on no other image and on no label, so all splits share them.
    """
    policy, strengths = chosen(trial.config, "augmentation")
    count = strengths.pop("views", 0)
    assert isinstance(count, int)
    plain = trial.key("classifier", "balance", "augmentation", "split", "seed")
    keys = [plain, *(digest(plain, policy, strengths, trial.seed, view) for view in range(1, count + 1))]
    return [_view(key, trial, samples, supplies, view) for view, key in enumerate(keys)]


def _view(key: str, trial: Trial, samples: int, supplies: Supplies, view: int) -> View:
    if key not in _recent:
        _recent[key] = _gather(key, trial, samples, supplies, view)
    _recent.move_to_end(key)
    while len(_recent) > 1 and sum(kept.features.nbytes for kept in _recent.values()) > MEMORY_FOR_FEATURES:
        _recent.popitem(last=False)
    return _recent[key]


def _gather(key: str, trial: Trial, samples: int, supplies: Supplies, view: int) -> View:
    size = max(SMALLEST_CHUNK, math.ceil(samples / MOST_CHUNKS))
    chunks = {digest(key, start): range(samples)[start : start + size] for start in range(0, samples, size)}
    found: dict[str, Arrays] = {}
    while len(found) < len(chunks):
        before = len(found)
        for name, rows in chunks.items():
            if name in found:
                continue
            arrays = recall(supplies, name)
            if arrays is None and supplies.claim(name):
                arrays = supplies.accelerated(_extract, trial, supplies, rows, view)
                if not np.isfinite(arrays["features"]).all():
                    raise FarmError(
                        f"{trial.config['backbone']} gave NaN or infinite features in {trial.precision}."
                    )
                supplies.keep(name, arrays)
            if arrays is not None:
                found[name] = arrays
        if len(found) == before:
            time.sleep(0.05)
    parts = [found[name] for name in chunks]
    return View(
        np.concatenate([part["features"] for part in parts]),
        sum(part["seconds"].item() for part in parts),
        parts[0]["parameters"].item(),
        parts[0]["latency_ms"].item(),
    )


def _extract(trial: Trial, supplies: Supplies, rows: range, view: int) -> Arrays:
    # A worker that only fits classifiers never pays for importing torch.
    from farm.training.extraction import extract

    return extract(trial, supplies, rows, view)
