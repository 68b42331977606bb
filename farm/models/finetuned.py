"""A backbone with attention and a new head."""

import itertools
import math
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import torch
from timm.layers import SEModule
from timm.layers.cbam import CbamModule
from torch import nn

from farm.errors import FarmError
from farm.models.backbones import as_map, module_stages, stage_ends
from farm.models.network import Network

# Both gates start near one half, and each is scaled back so that attention starts near the identity.
ATTENTION = {"none": (nn.Identity, 1.0), "cbam": (CbamModule, 4.0), "se": (SEModule, 2.0)}


class Finetuned(Network):
    def __init__(
        self,
        backbone: Any,
        *,
        size: int,
        classes: int,
        attention: str = "none",
        stage: int | str = "last",
        head: str = "pool",
        dense: Sequence[int] = (),
        dropout: float = 0.0,
        output: str = "softmax",
    ) -> None:
        """Attention follows the last feature map or, given its number from 1, an inner `stage`."""
        super().__init__()
        self.backbone = backbone
        self.stages = module_stages(backbone)
        self.flatten = head == "flatten"
        self.inner = stage_ends(backbone)[stage - 1] if isinstance(stage, int) else None
        seen: list[torch.Tensor] = []
        with torch.no_grad(), self._after_inner(seen.append):
            native = self.backbone.forward_features(torch.zeros(1, 3, size, size))
        if seen and (seen[0].ndim != 4 or seen[0].shape[2] != seen[0].shape[3]):
            raise FarmError("attention at an inner stage needs a convolutional backbone.")
        shape = as_map(backbone, native).shape[1:]
        self.channels_last = native.ndim == 4 and native.shape[1] != self.backbone.num_features
        # A head that keeps the width only pools and normalises, and the weights expect it.
        self.own_pooling = native.ndim == 4 and self.backbone.head_hidden_size == shape[0]
        if not self.own_pooling and hasattr(backbone, "pre_logits"):
            backbone.pre_logits = nn.Identity()  # VGG's dense layers: nine tenths of its weights, never run
        gate, self.gain = ATTENTION[attention]
        self.attention = gate(seen[0].shape[1] if seen else shape[0])
        widths = [math.prod(shape) if self.flatten else shape[0], *dense]
        layers = [(nn.Linear(*pair), nn.ReLU(), nn.Dropout(dropout)) for pair in itertools.pairwise(widths)]
        self.dense = nn.Sequential(*itertools.chain(*layers)) if layers else nn.Dropout(dropout)
        self.add_output(widths[-1], classes, output)

    def embed(self, images: torch.Tensor) -> torch.Tensor:
        with self._after_inner(self._attend):
            maps = as_map(self.backbone, self.backbone.forward_features(images))
        if self.inner is None:
            maps = self._attend(maps)
        if self.flatten:
            return self.dense(maps.flatten(1))
        if self.own_pooling:
            native = maps.permute(0, 2, 3, 1) if self.channels_last else maps
            return self.dense(self.backbone.forward_head(native, pre_logits=True))
        return self.dense(maps.mean((2, 3)))

    def frozen_by(self, unfreeze: int | str) -> set[str]:
        """The names of the backbone's modules that do not learn at this depth."""
        count = max(self.stages.values()) + 1
        learning = unfreeze if isinstance(unfreeze, int) else {"head": 0, "all": count}[unfreeze]
        return {name for name, stage in self.stages.items() if stage < count - learning}

    def freeze(self, unfreeze: int | str) -> list[nn.Module]:
        frozen, modules = self.frozen_by(unfreeze), dict(self.backbone.named_modules())
        for name, module in modules.items():
            for parameter in module.parameters(recurse=False):
                parameter.requires_grad_(name not in frozen)
        return [module for name, module in modules.items() if name in frozen]

    def attends_between(self, first: str, second: str) -> bool:
        """Whether attention lies between two of the backbone's modules that would be neighbours."""
        stage = f"{self.inner}."
        return f"{first}.".startswith(stage) and not f"{second}.".startswith(stage)

    def _attend(self, maps: torch.Tensor) -> torch.Tensor:
        return maps if self.gain == 1 else self.attention(maps) * self.gain

    def _after_inner(self, change: Any) -> Any:
        """While this holds, the inner stage's output passes through `change`."""
        if self.inner is None:
            return nullcontext()
        # Hooked anew each time, because folding may have replaced the module.
        return self.backbone.get_submodule(self.inner).register_forward_hook(lambda _, __, maps: change(maps))
