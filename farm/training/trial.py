"""What a trial is given, and what it reports."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from farm.cache import digest
from farm.data.preprocess import Preparation
from farm.models.catalog import Backbone, Weights
from farm.spec.augmentations import NONE
from farm.spec.models import MODELS
from farm.spec.space import Config, parameters_of

# Raise this with any change that alters what a trial predicts. Stored trials then no longer count as done.
TRAINING_VERSION = 2


OwnCode = tuple[tuple[str, str], ...]  # by axis, a digest of the source of a user's own part


def code_digest(own_code: OwnCode) -> str:
    return digest(TRAINING_VERSION, own_code)[:12]


@dataclass(frozen=True)
class Phase:
    epochs: int
    lr: float
    unfreeze: int | str


@dataclass(frozen=True)
class Trial:
    """All that decides a trial's result, and nothing else."""

    data: str  # fingerprint of the images
    split: str  # fingerprint of the folds and groups
    model: str
    config: Config
    epochs: int | None  # None for frozen features, and where phases give the epochs
    backbone: Backbone | None  # None for the vanilla CNN, as are its weights
    weights: Weights | None
    seed: int
    precision: str
    own_code: OwnCode = ()

    @cached_property
    def id(self) -> str:
        return self.key()[:12]

    @property
    def code(self) -> str:
        return code_digest(self.own_code)

    @classmethod
    def from_json(cls, saved: dict[str, Any], weights: Path) -> Trial:
        """`weights` is where the backbone's file now is."""
        trial = cls(**{field.name: saved[field.name] for field in fields(cls)})
        return replace(
            trial,
            backbone=saved["backbone"] and Backbone.from_json(saved["backbone"]),
            weights=saved["weights"] and Weights(weights, saved["weights"]),
            own_code=tuple(map(tuple, saved["own_code"])),
        )

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"weights": self.weights_digest}

    def key(self, *without: str) -> str:
        """A digest of the trial apart from some axes, to name work that does not depend on them."""
        # The backbone counts by what it is, not by how it is spelled or where its file lies.
        config = {
            path: value
            for path, value in self.config.items()
            if path.split(".")[0] not in ("backbone", *without)
        }
        backbone = self.backbone and (
            self.backbone.architecture,
            self.backbone.mean,
            self.backbone.std,
            self.weights_digest,
        )
        code = [source for axis, source in self.own_code if axis not in without]
        split = None if "split" in without else self.split
        seed = None if "seed" in without else self.seed
        return digest(
            TRAINING_VERSION,
            self.data,
            split,
            self.model,
            config,
            self.epochs,
            backbone,
            seed,
            self.precision,
            code,
        )

    @property
    def network(self) -> bool:
        return MODELS[self.model].network

    @property
    def size(self) -> int:
        return int(str(self.config["image_size"]))

    @property
    def augments(self) -> bool:
        return self.config["augmentation"] != NONE

    @property
    def weights_digest(self) -> str | None:
        return self.weights.digest if self.weights else None

    @property
    def preparation(self) -> Preparation:
        names = [name for name in str(self.config["preprocess"]).split("+") if name != NONE]
        steps = tuple((name, parameters_of(self.config, f"preprocess.{name}")) for name in names)
        return Preparation(self.size, steps)

    @property
    def phases(self) -> list[Phase]:
        return [Phase(**settings) for settings in self._phase_settings()]  # type: ignore[arg-type]

    @property
    def steps_per_fold(self) -> int:
        """Early stopping may take fewer."""
        return sum(phase.epochs for phase in self.phases) if self.network else 1

    def has_own(self, axis: str) -> bool:
        return axis in dict(self.own_code)

    def fold_seed(self, fold: int) -> int:
        """The same for every configuration, so that trials differ by their settings and not by luck."""
        return int(np.random.SeedSequence([self.seed, fold]).generate_state(1)[0] >> 1)

    def _phase_settings(self) -> Iterator[Config]:
        count = self.config.get("phases")
        if isinstance(count, int):
            yield from (parameters_of(self.config, f"phases.{number}") for number in range(1, count + 1))
        else:
            yield {
                "epochs": self.epochs,
                "lr": self.config["lr"],
                "unfreeze": self.config.get("unfreeze", "all"),
            }


@dataclass(frozen=True)
class Costs:
    """As first measured, also where the work has since come from the cache."""

    training_seconds: float  # for one fold
    extraction_seconds: float | None  # for all images and views
    parameters: int  # of the backbone or network
    latency_ms: float  # from one prepared image to its probabilities


@dataclass(frozen=True)
class Step:
    """A fold of frozen features, or an epoch of a network. Probabilities are (images, classes)."""

    fold: int
    epoch: float | None  # how many have run, which is below 1 at an early rung
    held_out: np.ndarray  # probabilities after this step; for a network, from its own head
    # The labels and probabilities of the batches that this epoch trained on.
    trained: tuple[np.ndarray, np.ndarray] | None = None
    final: np.ndarray | None = None  # on a fold's last step, the trial's answer for that fold
    costs: Costs | None = None  # on the trial's last step
    # Where a network could go on from here within its fold. Call it before the next step.
    state: Callable[[], bytes] | None = None


@dataclass(frozen=True)
class Course:
    """How a trial is run, which changes none of its results."""

    share: bool = False  # keep each epoch's results for the trials that differ only in their classifier
    early: tuple[float, ...] = ()  # shares of the very first epoch, after which to report too
    # Where to start: at a fold, or within it after some epochs, from a `Step.state`.
    fold: int = 0
    epochs_done: int = 0
    state: bytes = b""
    seconds: float = 0  # that those epochs took
    cuda_graph: bool = False  # replay the training step, where the pixels are on a GPU
