"""A backbone with attention and a new head."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import torch
from timm.layers import SEModule
from timm.layers.cbam import CbamModule
from torch import nn

from farm.models.backbones import count_parameters, module_stages

# Both gates start near one half, and each is scaled back so that attention starts near the identity.
ATTENTION = {"none": (nn.Identity, 1.0), "cbam": (CbamModule, 4.0), "se": (SEModule, 2.0)}


class Network(nn.Module):
    def __init__(
        self,
        backbone: nn.Module,
        *,
        size: int,
        classes: int,
        attention: str = "none",
        head: str = "pool",
        dense: Sequence[int] = (),
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.backbone: Any = backbone
        self.stages = module_stages(backbone)
        self.flatten = head == "flatten"
        with torch.no_grad():
            native = self.backbone.forward_features(torch.zeros(1, 3, size, size))
            shape = self._as_map(native).shape[1:]
        self.channels_last = native.ndim == 4 and native.shape[1] != self.backbone.num_features
        # A head that keeps the width only pools and normalises, and the weights expect it.
        self.own_pooling = native.ndim == 4 and self.backbone.head_hidden_size == shape[0]
        gate, self.gain = ATTENTION[attention]
        self.attention = gate(shape[0])
        widths = [math.prod(shape) if self.flatten else shape[0], *dense]
        layers = [(nn.Linear(*pair), nn.ReLU(), nn.Dropout(dropout)) for pair in itertools.pairwise(widths)]
        self.dense = nn.Sequential(*itertools.chain(*layers)) if layers else nn.Dropout(dropout)
        self.output = nn.Linear(widths[-1], classes)
        self.parameter_count = count_parameters(self)  # before folding removes some

    def embed(self, images: torch.Tensor) -> torch.Tensor:
        """(images, 3, size, size) to (images, features): what the output layer sees."""
        maps = self._as_map(self.backbone.forward_features(images))
        if self.gain != 1:
            maps = self.attention(maps) * self.gain
        if self.flatten:
            return self.dense(maps.flatten(1))
        if self.own_pooling:
            native = maps.permute(0, 2, 3, 1) if self.channels_last else maps
            return self.dense(self.backbone.forward_head(native, pre_logits=True))
        return self.dense(maps.mean((2, 3)))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.classify(self.embed(images))

    def classify(self, features: torch.Tensor) -> torch.Tensor:
        # Half-precision logits would tie many images, which blurs the AUC.
        with torch.autocast(features.device.type, enabled=False):
            return self.output(features.float())

    def _as_map(self, features: torch.Tensor) -> torch.Tensor:
        """Tokens or a channels-last map as (images, channels, height, width)."""
        if features.ndim == 3:
            side = math.isqrt(features.shape[1] - getattr(self.backbone, "num_prefix_tokens", 0))
            return features[:, -side * side :].unflatten(1, (side, side)).permute(0, 3, 1, 2)
        return features if features.shape[1] == self.backbone.num_features else features.permute(0, 3, 1, 2)
