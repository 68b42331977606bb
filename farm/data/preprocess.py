"""From a decoded image to the square that a network sees."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial

import cv2
import numpy as np

from farm.cache import digest
from farm.errors import FarmError
from farm.spec.parts import Value, find_part, is_import_path, source_digest
from farm.spec.preprocessing import STEPS

_VERSION = 1


@dataclass(frozen=True)
class Preparation:
    """Steps, each a name in `STEPS` or `module:function` with its parameters, and then a resize."""

    size: int
    steps: tuple[tuple[str, Mapping[str, Value]], ...] = ()

    def __hash__(self) -> int:
        return hash((self.size, *(name for name, _ in self.steps)))

    def __reduce__(self) -> tuple[object, ...]:
        return Preparation, (self.size, self.steps)

    @cached_property
    def functions(self) -> tuple[partial[np.ndarray], ...]:
        functions = []
        for name, given in self.steps:
            part = find_part(STEPS, name)
            defaults = {key: parameter.default for key, parameter in part.parameters.items()}
            functions.append(partial(part.load(), **{**defaults, **given}))
        return tuple(functions)

    @property
    def digest(self) -> str:
        """Covers the code of a user's own steps too, so that editing one takes effect."""
        steps = [
            (name, function.keywords, source_digest(name) if is_import_path(name) else None)
            for (name, _), function in zip(self.steps, self.functions, strict=True)
        ]
        return digest(_VERSION, self.size, steps)


def prepare(image: np.ndarray, preparation: Preparation, channels: int) -> np.ndarray:
    """Turn what `decode` returns into uint8 of shape (size, size, channels)."""
    for (name, _), function in zip(preparation.steps, preparation.functions, strict=True):
        image = function(image)
        if not (
            isinstance(image, np.ndarray)
            and image.dtype == np.uint8
            and image.size
            and image.ndim > 1
            and image.shape[2:] in ((), (1,), (3,))
        ):
            raise FarmError(
                f"The preprocessing step {name} must return a uint8 array of shape (height, width) or "
                "(height, width, 3)."
            )
    image = _resize(image, preparation.size)
    if image.ndim == 3 and channels == 1:
        image = to_grey(image)
    return image if image.ndim == 3 else np.repeat(image[..., None], channels, axis=2)


def to_grey(image: np.ndarray) -> np.ndarray:
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def median(image: np.ndarray, *, size: int) -> np.ndarray:
    return cv2.medianBlur(image, size)


def gaussian(image: np.ndarray, *, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def clahe(image: np.ndarray, *, clip: float, tiles: int) -> np.ndarray:
    """Equalise brightness alone, so that stains keep their hue and grey pixels fare the same in any image."""
    equalise = cv2.createCLAHE(clip, (tiles, tiles)).apply
    if image.ndim == 2:
        return equalise(image)
    planes = cv2.cvtColor(image, cv2.COLOR_RGB2YCrCb)
    planes[..., 0] = equalise(planes[..., 0])
    return cv2.cvtColor(planes, cv2.COLOR_YCrCb2RGB)


def _resize(image: np.ndarray, size: int) -> np.ndarray:
    """Average where a side shrinks and interpolate where it grows. OpenCV only averages if none grows."""
    height, width = image.shape[:2]
    image = cv2.resize(image, (min(width, size), min(height, size)), interpolation=cv2.INTER_AREA)
    return (
        image
        if min(height, width) >= size
        else cv2.resize(image, (size, size), interpolation=cv2.INTER_LINEAR)
    )
