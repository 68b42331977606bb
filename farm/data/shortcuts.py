"""How well the label can be told without looking at the image.

If classes were saved at different sizes or in different colour modes, a network may learn that instead.
"""

from dataclasses import dataclass

import numpy as np

from farm.data.dealing import deal
from farm.data.groups import class_counts
from farm.data.survey import Survey

_FOLDS = 5
_MOST_ROWS = 10_000  # for each tree


@dataclass(frozen=True)
class Shortcut:
    clue: str
    auc: float  # macro, one against the rest; 0.5 is chance
    balanced_accuracy: float


def measure_shortcuts(found: Survey) -> list[Shortcut]:
    """Cross-validate a small forest on each clue, by group. Empty if some class has a single group."""
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.metrics import balanced_accuracy_score, roc_auc_score

    classes, labels = np.unique([entry.label for entry in found.entries], return_inverse=True)
    counts, rows = class_counts(found.groups, labels, len(classes))
    folds = min(_FOLDS, np.count_nonzero(counts, axis=0).min())
    parts = deal(counts, np.ones(folds), np.random.default_rng(0)) if min(folds, len(classes)) > 1 else None
    if parts is None:
        return []
    index = found.images.index
    width, height = index["width"].astype(float), index["height"].astype(float)
    size = np.column_stack([width, height, width / height, width * height])
    mode = np.column_stack([np.unique(index["mode"], return_inverse=True)[1], index["channels"]])
    shortcuts = []
    for clue, features in {"size": size, "colour mode": mode, "both": np.hstack([size, mode])}.items():
        scores = []
        for fold in range(folds):
            held = parts[rows] == fold
            train = np.random.default_rng(fold).permutation(np.flatnonzero(~held))[:_MOST_ROWS]
            forest = RandomForestClassifier(30, min_samples_leaf=3, class_weight="balanced", random_state=0)
            chances = np.zeros((held.sum(), len(classes)))
            forest.fit(features[train], labels[train])
            chances[:, forest.classes_] = forest.predict_proba(features[held])
            aucs = [roc_auc_score(labels[held] == label, chances[:, label]) for label in range(len(classes))]
            scores.append((np.mean(aucs), balanced_accuracy_score(labels[held], chances.argmax(axis=1))))
        shortcuts.append(Shortcut(clue, *np.mean(scores, axis=0).tolist()))
    return shortcuts
