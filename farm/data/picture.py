"""What a reader of image files returns, and the limits that every reader applies."""

from dataclasses import dataclass

import numpy as np

from farm.errors import FarmError

# The largest full-field mammograms have about 40 million.
MAX_PIXELS = 80_000_000


class UnreadableImage(FarmError):
    """The message is the reason alone. The caller names the file."""


@dataclass(slots=True)
class Picture:
    pixels: np.ndarray
    mode: str  # how the file stores colour, such as L, RGB or MONOCHROME1
    inverted: bool = False  # low values are white
    patient: str | None = None
    width: int = 0  # before it was shrunk
    height: int = 0


def check_extent(width: int, height: int, frames: int) -> None:
    """Refuse from the header, before any pixel is decoded."""
    if frames > 1:
        raise UnreadableImage(f"it is multi-frame ({frames} frames); save the frames as separate images")
    if width * height > MAX_PIXELS:
        raise UnreadableImage(
            f"at {width}×{height} it has more than {MAX_PIXELS:,} pixels; shrink it or cut it into tiles"
        )
