"""Running a frozen backbone over images."""

import math
import time
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from farm.models.backbones import as_map, load_backbone
from farm.models.catalog import Backbone
from farm.models.folding import Pair, compact, foldable_pairs
from farm.models.network import count_parameters
from farm.training.device import DTYPES, current_device
from farm.training.inputs import Images, resident_pixels
from farm.training.supplies import Arrays, Supplies
from farm.training.trial import Trial


def extract(trial: Trial, supplies: Supplies, rows: range, view: int) -> Arrays:
    """Features of these samples. View 0 is the image itself, and the others are augmented."""
    assert trial.backbone and trial.weights
    backbone, parameters = frozen_backbone(
        trial.backbone, supplies.weights(trial.weights), trial.weights.digest, trial.precision
    )
    model = up_to_layer(trial, backbone)
    images = Images(trial, resident_pixels(supplies.pixels(trial.preparation)))
    seed = int(np.random.SeedSequence([trial.seed, view, rows.start]).generate_state(1)[0])
    generator = torch.Generator(images.device).manual_seed(seed) if view else None
    began = time.perf_counter()
    features = images.through(model, np.array(rows), generator).cpu().numpy()
    seconds = time.perf_counter() - began
    latency = images.latency_ms(model) if rows.start == view == 0 else math.nan
    costs = {"seconds": seconds, "parameters": parameters, "latency_ms": latency}
    return {"features": features} | {name: np.array(value) for name, value in costs.items()}


def up_to_layer(trial: Trial, backbone: nn.Module) -> Callable[[torch.Tensor], torch.Tensor]:
    """From a batch of images to the features that the trial's classifier takes."""
    return backbone if trial.config["layer"] == "pre_logits" else partial(_last_map, backbone)


@lru_cache(maxsize=1)
def frozen_backbone(backbone: Backbone, weights: Path, _digest: str, precision: str) -> tuple[nn.Module, int]:
    """The backbone, made cheap to run, and the number of parameters that it came with."""
    model, pairs = pretrained(backbone, weights)
    parameters = count_parameters(model)
    compact(model, pairs, dict(model.named_modules()), DTYPES[precision])
    return model.to(current_device(), memory_format=torch.channels_last), parameters  # type: ignore[call-overload]


def pretrained(backbone: Backbone, weights: Path) -> tuple[nn.Module, list[Pair]]:
    """A frozen backbone on the CPU, and the layers in it that can be folded."""
    current_device()
    model = load_backbone(backbone, weights)
    return model, foldable_pairs(model, backbone.size)


def _last_map(backbone: Any, images: torch.Tensor) -> torch.Tensor:
    return as_map(backbone, backbone.forward_features(images)).float().mean((2, 3))
