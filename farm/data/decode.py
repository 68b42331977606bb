"""One file to one array of pixels. Training and prediction both come through here."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from farm.data.listing import Box
from farm.data.picture import MAX_PIXELS, Picture, UnreadableImage, check_extent

Source = Path | np.ndarray | Image.Image

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "PPM", "WEBP")

# farm's own limit is lower, and its message says what to do.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


@dataclass(frozen=True)
class Decoding:
    """What a data set fixes for all its images. An exported model keeps it."""

    max_side: int = 1024
    black: int = 0  # the levels of 16-bit images that become 0 and 255
    white: int = 65535

    @classmethod
    def spanning(cls, low: int, high: int, max_side: int) -> Decoding:
        """Take the levels from the bits in use, so 12-bit data in 16-bit files is not nearly black."""
        black = -(1 << (-low - 1).bit_length()) if low < 0 else 0
        return cls(max_side, black, (1 << max(high.bit_length(), 8)) - 1)

    def to_bytes(self, pixels: np.ndarray, inverted: bool = False) -> np.ndarray:
        if pixels.dtype != np.uint8:
            scaled = (pixels.astype(np.float32) - self.black) * (255 / (self.white - self.black))
            pixels = np.rint(scaled).clip(0, 255).astype(np.uint8)
        return 255 - pixels if inverted else pixels


def decode(source: Source | Picture, decoding: Decoding, box: Box | None = None) -> np.ndarray:
    """A file, or an array that is grey, RGB or RGBA, as uint8: (height, width) or (height, width, 3).

    It also takes what `read_picture` has already made of one. Raises `UnreadableImage`.
    """
    picture = source if isinstance(source, Picture) else read_picture(source, decoding.max_side, box)
    return decoding.to_bytes(picture.pixels, picture.inverted)


def read_picture(source: Source, max_side: int, box: Box | None = None) -> Picture:
    """Upright, cropped, at most `max_side` long, and still at its own bit depth."""
    with _reasons():
        if isinstance(source, Image.Image):
            picture = _from_image(source.copy())
        else:
            picture = _from_array(source) if isinstance(source, np.ndarray) else _open(source)
    pixels = picture.pixels
    if box is not None:
        pixels = pixels[box[1] : box[3], box[0] : box[2]]
    pixels = _grey_or_rgb(_whole_numbers(pixels))
    picture.height, picture.width = pixels.shape[:2]
    picture.pixels = np.ascontiguousarray(shrink(pixels, max_side))
    return picture


def read_size(path: Path) -> tuple[int, int]:
    """The width and height as stored, from the header alone."""
    with _reasons(), path.open("rb") as file:
        if not _is_dicom(path, file):
            return Image.open(file, formats=_FORMATS).size
        from farm.data.dicom import read_header

        header = read_header(path)
        return header.Columns, header.Rows


def shrink(image: np.ndarray, side: int) -> np.ndarray:
    """Keep the shape, and make the longest side at most `side`."""
    height, width = image.shape[:2]
    scale = side / max(height, width)
    if scale >= 1:
        return image
    size = max(1, round(width * scale)), max(1, round(height * scale))
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


@contextmanager
def _reasons() -> Iterator[None]:
    try:
        yield
    except UnreadableImage:
        raise
    except FileNotFoundError:
        raise UnreadableImage("the file is missing") from None
    except UnidentifiedImageError:
        raise UnreadableImage("it is not an image that farm can read, or its header is damaged") from None
    except Image.DecompressionBombError:
        raise UnreadableImage(
            f"it has more than {MAX_PIXELS:,} pixels; shrink it or cut it into tiles"
        ) from None
    except Exception as error:  # decoders raise all kinds of errors on damaged files
        raise UnreadableImage(" ".join(str(error).split()) or type(error).__name__) from error


def _from_array(pixels: np.ndarray) -> Picture:
    """Arithmetic widens 8-bit values to int64, and they are still 8-bit."""
    if pixels.dtype.kind in "iu" and pixels.itemsize > 2 and pixels.min() >= 0 and pixels.max() <= 255:
        pixels = pixels.astype(np.uint8)
    return Picture(pixels, "array")


def _is_dicom(path: Path, file: BinaryIO) -> bool:
    head = file.read(132)
    if not head:
        raise UnreadableImage("the file is empty")
    return head[128:] == b"DICM" or path.suffix.lower() in (".dcm", ".dicom")


def _open(path: Path) -> Picture:
    with path.open("rb") as file:
        if _is_dicom(path, file):
            from farm.data.dicom import read_dicom

            return read_dicom(path)
        image = Image.open(file, formats=_FORMATS)
        # A camera's JPEG may carry a preview as a second frame.
        check_extent(*image.size, frames=1 if image.format == "MPO" else getattr(image, "n_frames", 1))
        mode = image.mode
        if mode in ("RGB", "RGBA") and ";16" in str(image.tile[0].args if image.tile else ""):
            image.load()  # OpenCV would pass over damage in silence
            # Pillow keeps only the high byte of 16-bit colour.
            deep = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
            if deep is not None:
                return Picture(deep[..., ::-1], f"{mode};16")
        return _from_image(image)


def _from_image(image: Image.Image) -> Picture:
    mode = image.mode
    ImageOps.exif_transpose(image, in_place=True)
    if mode in ("L", "RGB", "RGBA", "F") or mode.startswith("I"):
        return Picture(np.asarray(image), mode)
    return Picture(np.asarray(image.convert("RGBA")), mode)


def _whole_numbers(pixels: np.ndarray) -> np.ndarray:
    """Return uint8, uint16 or int16."""
    if pixels.size == 0 or pixels.ndim not in (2, 3) or (pixels.ndim == 3 and pixels.shape[2] > 4):
        raise UnreadableImage(f"its shape {pixels.shape} is not that of one grey or colour image")
    if pixels.dtype == np.uint8:
        return pixels
    low, high = pixels.min(), pixels.max()
    if pixels.dtype.kind in "fb":
        if low >= 0 and high <= 1:
            return np.rint(pixels * 255.0).astype(np.uint8)
    else:
        for kind in (np.uint16, np.int16):
            if np.iinfo(kind).min <= low and high <= np.iinfo(kind).max:
                return pixels.astype(kind, copy=False)
    raise UnreadableImage(
        f"its {pixels.dtype} values run from {low:g} to {high:g}; save it with 8 or 16 bits"
    )


def _grey_or_rgb(pixels: np.ndarray) -> np.ndarray:
    if pixels.ndim == 2:
        return pixels
    if pixels.shape[2] in (2, 4):
        pixels, alpha = pixels[..., :-1], pixels[..., -1:]
        opaque = np.iinfo(alpha.dtype).max
        if alpha.min() < opaque:  # what is transparent shows black
            pixels = np.rint(pixels * (alpha / np.float32(opaque))).astype(pixels.dtype)
    # The middle row settles it for most colour images, at a fraction of the cost.
    for part in (pixels[len(pixels) // 2], pixels):
        if (part[..., 1:] != part[..., :1]).any():
            return pixels
    return pixels[..., 0]
