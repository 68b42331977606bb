"""Parts as a user would write them."""

import errno
import os
import re
import time
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression


class Constant:
    def fit(self, features, labels):
        self.shares = np.bincount(labels) / len(labels)
        return self

    def predict_proba(self, features):
        return np.tile(self.shares, (len(features), 1))


def broken(number=0):
    raise ValueError("this classifier is broken")


def watched(C, log, seconds=0):
    """Logistic regression that notes each fit, and the process that made it."""
    with Path(log).open("a") as file:
        file.write(f"{C} {os.getpid()}\n")
    time.sleep(seconds)
    return LogisticRegression(alpha=1 / C)


def dies_once(marker):
    if not Path(marker).exists():
        Path(marker).touch()
        os._exit(1)
    return LogisticRegression()


def hangs():
    re.match(r"(a+)+$", "a" * 99 + "b")  # outside Python's reach, and holding its lock


def always_dies():
    os._exit(1)


def disk_full():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def _note_place(log, kind):
    import ray

    context = ray.get_runtime_context()
    gpu = context.get_assigned_resources().get("GPU", 0)
    with Path(log).open("a") as file:
        file.write(f"{kind} {gpu} {context.get_node_id()}\n")
    return gpu


def placed_classifier(log):
    _note_place(log, "classifier")
    return LogisticRegression()


def placed_optimizer(groups, lr, log, needs):
    """Notes where it runs, and runs out of memory unless it has the share of a GPU that it `needs`."""
    import torch

    if _note_place(log, f"needs-{needs}") < needs:
        raise torch.OutOfMemoryError("CUDA out of memory")
    return torch.optim.Adam(groups, lr)


def invert(image):
    return 255 - image
