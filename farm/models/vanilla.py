"""Two convolutions and a dense layer, trained from scratch."""

import torch
from torch import nn
from torch.nn import functional

from farm.models.network import Network
from farm.spec.vanilla import POOLS, final_side

ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh}


class Vanilla(Network):
    def __init__(
        self,
        *,
        size: int,
        classes: int,
        filters1: int,
        kernel1: int,
        dropout1: float,
        filters2: int,
        kernel2: int,
        dropout2: float,
        units: int,
        activation: str,
        output: str,
    ) -> None:
        super().__init__()
        side = final_side(size, kernel1, kernel2)
        # Pooling drops what is left over at the edge, so pixels beyond this never reach the output.
        self.used = (side * POOLS[1] + kernel2 - 1) * POOLS[0] + kernel1 - 1
        self.convs = nn.ModuleList([nn.Conv2d(3, filters1, kernel1), nn.Conv2d(filters1, filters2, kernel2)])
        self.dropouts = dropout1, dropout2
        self.dense = nn.Sequential(nn.Linear(filters2 * side**2, units), ACTIVATIONS[activation]())
        self.add_output(units, classes, output)

    def embed(self, images: torch.Tensor) -> torch.Tensor:
        maps = images[..., : self.used, : self.used]
        for conv, pool, dropout in zip(self.convs, POOLS, self.dropouts, strict=True):
            # Max-pooling commutes with ReLU, and pooling first leaves a fraction of the work.
            maps = functional.max_pool2d(conv(maps), pool).relu()
            if self.training and dropout:
                maps = drop(maps, dropout)
        return self.dense(maps.permute(0, 2, 3, 1).flatten(1))


def drop(maps: torch.Tensor, share: float) -> torch.Tensor:
    """Dropout. On a CPU the draws are its main cost, so each 64-bit draw decides four values."""
    if maps.is_cuda:
        return functional.dropout(maps, share)
    draws = torch.empty(maps.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None).view(torch.int16)
    kept = draws.ge_(int(share * 2**16) - 2**15).to(maps.dtype).div_(1 - share)
    return maps * kept[: maps.numel()].view(maps.permute(0, 2, 3, 1).shape).permute(0, 3, 1, 2)
