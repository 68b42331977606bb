"""Early stopping, judged on images that the fold's score does not come from."""

import copy
import math
from collections.abc import Callable

import numpy as np
from torch import nn

from farm.data.dealing import deal
from farm.data.groups import class_counts
from farm.errors import FarmError
from farm.spec.leaks import STOP_ON_SCORED
from farm.training.task import Task

WATCHED_SHARE = 0.1


def stopping_split(task: Task, fold: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """A fold's training part, as the samples that train and the whole groups that say when to stop."""
    train, held = task.split(fold)
    if STOP_ON_SCORED in task.leaks and len(held):
        return train, held
    sizes, group_of = class_counts(task.groups[train], task.labels[train], len(task.classes))
    sides = deal(sizes, np.array([1 - WATCHED_SHARE, WATCHED_SHARE]), np.random.default_rng(seed))
    if sides is None:
        raise FarmError("a class has too few groups in the training part to spare one for early stopping.")
    return train[sides[group_of] == 0], train[sides[group_of] == 1]


class Patience:
    """Watches one phase, and ends it with the weights of its best epoch."""

    def __init__(self, network: nn.Module, epochs: int, loss: Callable[[], float]) -> None:
        self.network, self.epochs, self.loss = network, epochs, loss
        self.lowest, self.waited = math.inf, 0
        self.best = network.state_dict()

    def ends_phase(self, *, last: bool) -> bool:
        """Call after each epoch."""
        self.waited += 1
        if (loss := self.loss()) < self.lowest:
            self.lowest, self.waited, self.best = loss, 0, copy.deepcopy(self.network.state_dict())
        if ended := last or self.waited >= self.epochs:
            self.network.load_state_dict(self.best)
        return ended
