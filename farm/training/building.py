"""A trial's network, fresh or trained, on the device."""

import copy
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from torch import nn

from farm.models.catalog import Backbone
from farm.models.folding import Pair, compact, widen_slow_convolutions
from farm.models.network import Network
from farm.models.vanilla import Vanilla
from farm.spec.space import chosen
from farm.spec.vanilla import SHAPE
from farm.training.device import DTYPES, current_device
from farm.training.trial import Trial


def build_network(trial: Trial, classes: int, weights: Path | None) -> Network:
    """New layers are drawn from torch's global generator. `weights` is the backbone's file."""
    if trial.model == "vanilla":
        shape: dict[str, Any] = {name: trial.config[name] for name in (*SHAPE, "output")}
        network: Network = Vanilla(size=trial.size, classes=classes, **shape)
    else:
        network = _finetuned(trial, classes, weights)
    return network.to(current_device(), memory_format=torch.channels_last).eval()  # type: ignore[call-overload]


def load_network(trial: Trial, classes: int, weights: Path | None, state: dict[str, torch.Tensor]) -> Network:
    """A trained network that will only predict, so all of its BatchNorm can be folded away."""
    network: Any = build_network(trial, classes, weights)
    network.load_state_dict(state)
    if trial.backbone and trial.weights and weights:
        pairs = _pretrained(trial.backbone, weights, trial.weights.digest)[1]
        adjacent = [pair for pair in pairs if not network.attends_between(*pair)]
        compact(network.backbone, adjacent, network.stages, DTYPES[trial.precision])
    return network


def _finetuned(trial: Trial, classes: int, weights: Path | None) -> Network:
    from farm.models.finetuned import Finetuned  # timm takes a second to import, and vanilla needs none of it

    assert trial.backbone and trial.weights and weights
    original, pairs = _pretrained(trial.backbone, weights, trial.weights.digest)
    head: dict[str, Any] = {
        name: trial.config[name] for name in ("attention", "head", "dense", "dropout", "output")
    }
    head |= chosen(trial.config, "attention")[1]
    network = Finetuned(copy.deepcopy(original), size=trial.size, classes=classes, **head)
    frozen = set.intersection(*(network.frozen_by(phase.unfreeze) for phase in trial.phases))
    compact(network.backbone, pairs, frozen, DTYPES[trial.precision])
    if current_device().type == "cpu":
        widen_slow_convolutions(network.backbone, frozen)
    return network


@lru_cache(maxsize=1)
def _pretrained(backbone: Backbone, weights: Path, _digest: str) -> tuple[nn.Module, list[Pair]]:
    from farm.training.extraction import pretrained

    with torch.random.fork_rng([]):  # so that a head does not depend on whether this was cached
        return pretrained(backbone, weights)
