"""Decoding new images as the training images were, and noticing where they are of another kind."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from farm.data.decode import Decoding, decode, read_picture
from farm.data.listing import counted
from farm.errors import FarmError
from farm.inference.manifest import Manifest
from farm.inference.sources import Item

Levels = tuple[int, int]

_CRUSHED = 8  # an image that spans less than this share of the scale is left 32 grey levels at most
_CLIPPED = 0.01  # of the pixels
_SAY_LEVELS = "If that is wrong, give the values of black and white with --levels."
_DOUBTS = {
    "colour": "The model was trained on grey images, so it saw {} in colour as grey.",
    "grey": "The model was trained on colour images alone, and was given {} in grey.",
    "deep": f"The model knows no 16-bit scale, so it scaled {{}} by the bits in use. {_SAY_LEVELS}",
    "clipped": f"The scale of {{1}} to {{2}} clips the values of {{0}}. {_SAY_LEVELS}",
    "crushed": f"The scale of {{1}} to {{2}} leaves few grey levels to {{0}}. {_SAY_LEVELS}",
}


@dataclass(frozen=True)
class Reader:
    manifest: Manifest
    levels: Levels | None = None  # in place of the training data's black and white

    def __post_init__(self) -> None:
        if self.levels and not (len(self.levels) == 2 and self.levels[0] < self.levels[1]):
            raise FarmError(f"levels are black and a higher white, such as 0 4095, not {self.levels}.")

    @property
    def decoding(self) -> Decoding:
        return (
            Decoding(self.manifest.decoding.max_side, *self.levels) if self.levels else self.manifest.decoding
        )

    def read(self, item: Item) -> tuple[np.ndarray, list[str]]:
        """The decoded image, and the kinds of doubt that it raises. Raises `UnreadableImage`."""
        manifest, decoding, doubts = self.manifest, self.decoding, []
        picture = read_picture(item.source, decoding.max_side, item.box)
        if (pixels := picture.pixels).dtype != np.uint8:
            low, high = int(pixels.min()), int(pixels.max())
            if not (self.levels or manifest.any_deep):
                decoding, doubts = Decoding.spanning(low, high, decoding.max_side), ["deep"]
            elif np.mean((pixels < decoding.black) | (pixels > decoding.white)) > _CLIPPED:
                doubts = ["clipped"]
            elif 0 < (high - low) * _CRUSHED < decoding.white - decoding.black:
                doubts = ["crushed"]
        if pixels.ndim == 3 and manifest.channels == 1:
            doubts.append("colour")
        elif pixels.ndim == 2 and not manifest.any_grey:
            doubts.append("grey")
        return decode(picture, decoding), doubts

    def notes(self, doubts: Iterable[str]) -> Iterator[str]:
        for kind, count in sorted(Counter(doubts).items()):
            yield _DOUBTS[kind].format(counted(count, "images"), self.decoding.black, self.decoding.white)
