"""Parts as a user would write them."""

import os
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
    return LogisticRegression(C=C)


def dies_once(marker):
    if not Path(marker).exists():
        Path(marker).touch()
        os._exit(1)
    return LogisticRegression()


def invert(image):
    return 255 - image
