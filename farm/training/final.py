"""A trial refitted on all unsealed images, as files, and predictions from those files."""

from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from farm.spec.classifiers import SOFTMAX
from farm.training.supplies import Supplies
from farm.training.task import Task
from farm.training.trial import Trial

if TYPE_CHECKING:
    import torch

Files = Mapping[str, bytes]

NETWORK = "network.safetensors"


def refit(trial: Trial, task: Task, supplies: Supplies) -> Files:
    train, name = task.split(task.folds)[0], str(trial.config["classifier"])
    files: dict[str, bytes] = {}
    if trial.network:
        from safetensors.torch import save

        from farm.training.device import as_guest
        from farm.training.networks import start_training

        with as_guest():
            network, images, epochs = start_training(trial, task, supplies, task.folds)
            for _ in epochs:
                pass
        files[NETWORK] = save(
            {key: tensor.contiguous().cpu() for key, tensor in network.state_dict().items()}
        )
        if name == SOFTMAX:
            return files
    # scikit-learn and skops take seconds to import, and a network's own head needs neither.
    from farm.models.storage import dump_classifier
    from farm.training.features import feature_views, fit_on_rows, fit_on_views

    if trial.network:
        features = images.through(network.embed, train).cpu().numpy()
        classifier = fit_on_rows(trial, task, features, train, task.folds)
    else:
        classifier = fit_on_views(trial, task, feature_views(trial, len(task.labels), supplies), task.folds)
    return files | dump_classifier(name, classifier)


class Refitted:
    """What `refit` saved, loaded again."""

    def __init__(
        self, trial: Trial, files: Files, classes: int, weights: Path | None, *, trust_own_parts: bool
    ) -> None:
        self.trial, self.weights = trial, weights
        self.classifier = self.network = None
        if trial.config["classifier"] != SOFTMAX:
            from farm.models.storage import load_classifier

            self.classifier = load_classifier(files, trust_own_parts=trust_own_parts)
        if trial.network:
            from safetensors.torch import load

            from farm.training.building import load_network

            self.network = load_network(trial, classes, weights, load(files[NETWORK]))

    @cached_property
    def backbone(self) -> torch.nn.Module:
        """Of a model on frozen features. It is loaded when first needed, as a run has its features cached."""
        from farm.training.extraction import frozen_backbone

        trial = self.trial
        assert trial.backbone and trial.weights and self.weights
        return frozen_backbone(trial.backbone, self.weights, trial.weights.digest, trial.precision)[0]

    @property
    def embed(self) -> Callable[[torch.Tensor], torch.Tensor]:
        """From images to features. Asking for it loads the backbone, which must not happen under autocast."""
        if self.network:
            return self.network.embed
        from farm.training.extraction import up_to_layer

        return up_to_layer(self.trial, self.backbone)

    def features(self, pixels: torch.Tensor, rows: np.ndarray) -> np.ndarray:
        """`pixels` is uint8, of shape (samples, size, size, channels)."""
        from farm.training.inputs import Images

        return Images(self.trial, pixels).through(self.embed, rows).cpu().numpy()

    def from_features(self, features: np.ndarray) -> np.ndarray:
        if self.classifier:
            return self.classifier.predict(features)
        import torch

        from farm.training.networks import own_probabilities

        assert self.network
        return own_probabilities(self.network, torch.from_numpy(features).to(self.network.output.weight))

    def from_pixels(self, pixels: torch.Tensor, rows: np.ndarray) -> np.ndarray:
        return self.from_features(self.features(pixels, rows))


def predict_sealed(trial: Trial, task: Task, supplies: Supplies, files: Files) -> np.ndarray:
    """The saved model's probabilities for `task.sealed`."""
    weights = supplies.weights(trial.weights) if trial.weights else None
    # The user's own spec names any own part here, and the sweep has run it already.
    model = Refitted(trial, files, len(task.classes), weights, trust_own_parts=trial.has_own("classifier"))
    if not trial.network:
        from farm.training.features import feature_views

        return model.from_features(feature_views(trial, len(task.labels), supplies)[0].features[task.sealed])
    from farm.training.inputs import resident_pixels

    return model.from_pixels(resident_pixels(supplies.pixels(trial.preparation)), task.sealed)
