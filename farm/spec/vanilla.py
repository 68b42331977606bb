"""The shape of the vanilla CNN. The defaults are the base network, of 28,770 parameters."""

from collections.abc import Mapping
from typing import Any

from farm.spec.parts import Parameter

POOLS = (4, 3)


def _block(number: int) -> dict[str, Parameter]:
    return {
        f"filters{number}": Parameter(32, f"Filters of convolution {number}", int, low=1, high=4096),
        f"kernel{number}": Parameter(3, "Side of its kernel; there is no padding", int, low=1, high=15),
        f"dropout{number}": Parameter(
            0.3,
            f"Dropout after its {POOLS[number - 1]}×{POOLS[number - 1]} max-pool",
            float,
            high=1,
            below=True,
        ),
    }


SHAPE = {
    **_block(1),
    **_block(2),
    "units": Parameter(64, "Width of the dense layer", int, low=1, high=65_536),
    "activation": Parameter("relu", "Activation of the dense layer", words=("relu", "tanh")),
}


def final_side(size: int, kernel1: int, kernel2: int) -> int:
    """The side of the last feature map. Below 1, the image is too small."""
    return ((size - kernel1 + 1) // POOLS[0] - kernel2 + 1) // POOLS[1]


def multiplications(config: Mapping[str, Any]) -> int:
    """Of both convolutions on one image, which is what a network's time follows."""
    first = config["image_size"] - config["kernel1"] + 1
    second = first // POOLS[0] - config["kernel2"] + 1
    per_filter = 3 * (first * config["kernel1"]) ** 2 + config["filters2"] * (second * config["kernel2"]) ** 2
    return config["filters1"] * per_filter
