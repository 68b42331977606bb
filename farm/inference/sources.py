"""From what a user passes, such as folders, files or arrays, to a list of images."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from farm.data.decode import Source
from farm.data.listing import IMAGE_SUFFIXES, MASKS, Box, counted, find_images, some
from farm.data.masks import MASK_FOLDER, find_masks, is_named_as_mask, pair_masks
from farm.errors import FarmError
from farm.progress import Progress

_MOST_CHANNELS = 4


@dataclass(frozen=True)
class Item:
    source: Source
    box: Box | None = None
    masks: tuple[Path, ...] = ()

    @property
    def path(self) -> str | None:
        return str(self.source) if isinstance(self.source, Path) else None


def listed(given: Any) -> list[Any]:
    """One image or several, as a list. An array may be one image or a stack of them."""
    if isinstance(given, str | os.PathLike | Image.Image):
        return [given]
    if len(getattr(given, "shape", ())) > 1 and not hasattr(given, "columns"):
        return _unstacked(_as_array(given))
    if not isinstance(given, Iterable) or isinstance(given, bytes | dict) or hasattr(given, "columns"):
        raise FarmError(f"Cannot take images from a {type(given).__name__}. Give paths or arrays.")
    return list(given)


def find_items(given: Any, progress: Progress, *, with_masks: bool = False) -> list[Item]:
    """A folder stands for the images in it and below it, without masks. A file is taken as it is."""
    items: list[Item] = []
    skipped: Counter[str] = Counter()
    beside, suspects = cache(_masks_in), []
    for each in listed(given):
        if not isinstance(each, str | os.PathLike):
            items.append(Item(each if isinstance(each, Image.Image) else _as_array(each)))
        elif (path := _as_path(each)).is_dir():
            items += _in_folder(path, skipped)
        else:
            items.append(Item(path, masks=beside(path.parent).get(path.name, ()) if with_masks else ()))
            suspects += [path.name] * is_named_as_mask(path.name)
    if not items:
        raise FarmError("No image was given.")
    if skipped[MASKS] and with_masks:
        del skipped[MASKS]
    if skipped := +skipped:
        progress.note(f"Skipped {', '.join(counted(size, kind) for kind, size in sorted(skipped.items()))}.")
    if suspects:
        progress.note(f"Taken as images: {some(suspects)}. To have masks skipped, give their folder.")
    return items


def folders_among(given: Iterable[Any]) -> list[Path]:
    paths = (_as_path(each) for each in given if isinstance(each, str | os.PathLike))
    return [path for path in paths if path.is_dir()]


def _as_path(given: str | os.PathLike[str]) -> Path:
    # Path.expanduser raises for a file such as Excel's ~$labels.xlsx, which it takes for a user's home.
    return Path(os.path.expanduser(given))  # noqa: PTH111


def _in_folder(root: Path, skipped: Counter[str]) -> list[Item]:
    files, others = find_images(root)
    masks = set(find_masks(root, files))
    masks.update(file for file in files if any(map(MASK_FOLDER.fullmatch, file.split("/")[:-1])))
    images = [file for file in files if file not in masks]
    if not images:
        raise FarmError(f"{root} holds only masks, such as {files[0]}. If they are images, name the files.")
    skipped.update([*others.values(), *[MASKS] * len(masks)])
    paired = pair_masks(images, sorted(masks))
    return [Item(root / file, masks=tuple(root / mask for mask in paired.get(file, ()))) for file in images]


def _masks_in(folder: Path) -> dict[str, tuple[Path, ...]]:
    """By the name of their image."""
    names = sorted(file.name for file in folder.glob("*") if file.name.lower().endswith(IMAGE_SUFFIXES))
    paired = pair_masks(
        [name for name in names if not is_named_as_mask(name)], list(filter(is_named_as_mask, names))
    )
    return {name: tuple(folder / mask for mask in masks) for name, masks in paired.items()}


def _as_array(given: Any) -> np.ndarray:
    try:
        array = np.asarray(given.detach().cpu() if hasattr(given, "detach") else given)
    except TypeError, ValueError:
        array = np.array(None)
    if array.dtype.kind not in "biuf" or array.ndim < 2:
        raise FarmError(
            f"This {type(given).__name__} is no image. Give a path, a Pillow image, or an array of numbers "
            "with shape (height, width) or (height, width, channels)."
        )
    return array


def _unstacked(array: np.ndarray) -> list[np.ndarray]:
    channels_last = array.shape[-1] <= _MOST_CHANNELS
    if array.ndim == 2 or (array.ndim == 3 and channels_last):
        return [array]
    if array.ndim == 3 and len(array) == 3:
        raise FarmError(
            f"An array of shape {array.shape} may be one colour image or three grey ones. Pass "
            "array.transpose(1, 2, 0) for the first, or list(array) for the second."
        )
    if array.ndim > 4 or (array.ndim == 4 and not channels_last):
        raise FarmError(
            f"An array of shape {array.shape} is no stack of images. Put the channels last: "
            "(images, height, width, channels)."
        )
    return list(array)
