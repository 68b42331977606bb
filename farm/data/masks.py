"""Telling segmentation masks from the images that they belong to."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from farm.data.decode import read_picture
from farm.data.picture import UnreadableImage
from farm.data.threads import in_threads

MASK_FOLDER = re.compile(r"(.*[_\- ])?(masks?|ground[_\- ]?truths?|gt|segmentations?)", re.I)
_MASK_FILE = re.compile(
    r"[_\-. ](mask|seg|segmentation|gt)([_\- ]?\d+| ?\(\d+\))?([_.]\w+\.rf\.\w+)?\.\w+$|(^|/)mask[_\-][^/]*$",
    re.I,
)
_BREAK = re.compile(r"[_\-. ]|(?<=\d)[A-Za-z]")
_MOST_ENDINGS = 30
_TRIED = 8  # files of each ending


def find_masks(root: Path, images: list[str]) -> list[str]:
    """Files that are named as masks, and two-level ones whose name extends a neighbour's.

    Only a few files of each ending are opened, unless they disagree.
    """
    masks = list(filter(is_named_as_mask, images))

    def is_mask(pair: tuple[str, str]) -> bool:
        return _has_two_levels(root / pair[0]) and not _has_two_levels(root / pair[1])

    named = set(masks)
    for pairs in _extensions([path for path in images if path not in named])[:_MOST_ENDINGS]:
        verdicts = set(in_threads(is_mask, pairs[:: -(-len(pairs) // _TRIED)]))
        if verdicts == {True}:
            masks += [path for path, _ in pairs]
        elif True in verdicts:
            masks += [pair[0] for pair, mask in zip(pairs, in_threads(is_mask, pairs), strict=True) if mask]
    return masks


def is_named_as_mask(path: str) -> bool:
    return _MASK_FILE.search(path) is not None


def pair_masks(images: Sequence[str], masks: Sequence[str]) -> dict[str, list[str]]:
    """Each image's masks: those whose name is or extends its own, in the folder most like its own."""
    by_stem, paired = defaultdict(list), defaultdict(list)
    for image in images:
        by_stem[PurePosixPath(image).stem].append(image)
    for mask in masks:
        stem, folders = PurePosixPath(mask).stem, set(mask.split("/")[:-1])
        stems = [stem, *reversed([stem[: match.start()] for match in _BREAK.finditer(stem, 1)])]
        stems += [stem[len("mask_") :]] * stem.lower().startswith("mask")
        namesakes = next((by_stem[each] for each in stems if each in by_stem), [])
        distances = [len(folders ^ set(image.split("/")[:-1])) for image in namesakes]
        if distances and distances.count(min(distances)) == 1:
            paired[namesakes[distances.index(min(distances))]].append(mask)
    return dict(paired)


def shades(path: Path) -> tuple[float, float] | None:
    """The shares of an image that are nearly black and nearly its brightest, if it can be read."""
    try:
        pixels = read_picture(path, 1024).pixels
    except UnreadableImage:  # decoding reports it
        return None
    top = max(int(pixels.max()), 1)
    return float(np.mean(pixels <= 0.1 * top)), float(np.mean(pixels >= 0.9 * top))


def _has_two_levels(path: Path) -> bool:
    """JPEG and shrinking leave a fringe of other levels. A dark image has more of them than of white."""
    black, white = shades(path) or (0, 0)
    return black > 0 and 1 - black - white <= min(0.05, white / 2)


def _extensions(images: list[str]) -> list[list[tuple[str, str]]]:
    """Pairs such as `a_tumor.png` and `a.png`, in one list for each ending, the commonest first."""
    stems = {path.rpartition(".")[0]: path for path in images}
    endings = defaultdict(list)
    for stem, path in stems.items():
        for match in _BREAK.finditer(stem, stem.rfind("/") + 2):
            if neighbour := stems.get(stem[: match.start()]):
                endings[stem[match.start() :]].append((path, neighbour))
                break
    return sorted(endings.values(), key=len, reverse=True)
