"""Which pixels the cells of a feature map stand for.

Stretching a map over the image, as is usual, is wrong for most convolutional networks. Padded strides
centre the first cell on the corner, so a stretched map lies half a cell too far right and down.
Here each cell lies at the centre of its receptive field.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import cv2
import numpy as np
from torch import nn

Grids = dict[int, tuple[float, float]]  # by a map's side: its first cell's centre, and the step to the next


@contextmanager
def tracing(model: nn.Module, size: int) -> Iterator[Grids]:
    """Follow a pass through the layers that shrink the map. The trail ends at any of another kind."""
    grids: Grids = {size: (0, 1)}

    def follow(layer: Any, inputs: Any, output: Any) -> None:
        before, after = inputs[0].shape[-1], output.shape[-1]
        kernel, stride, padding, dilation = (
            np.ravel(getattr(layer, name, 1))[-1] for name in ("kernel_size", "stride", "padding", "dilation")
        )
        if before in grids and after not in grids and not isinstance(padding, str):
            reach = (kernel - 1) * dilation
            if after == (before + 2 * padding - reach - 1) // stride + 1:
                first, step = grids[before]
                grids[after] = first + (reach / 2 - padding) * step, step * stride

    with ExitStack() as hooks:
        for layer in model.modules():
            if isinstance(layer, nn.Conv2d | nn.MaxPool2d | nn.AvgPool2d):
                hooks.enter_context(layer.register_forward_hook(follow))
        yield grids


def spread(cells: np.ndarray, size: int, grids: Grids) -> np.ndarray:
    """From a square map to (size, size). One that is not in `grids` is stretched."""
    first, step = grids.get(len(cells)) or ((size / len(cells) - 1) / 2, size / len(cells))
    places = ((np.arange(size) - first) / step).astype(np.float32)
    across, down = np.meshgrid(places, places)
    return cv2.remap(cells, across, down, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
