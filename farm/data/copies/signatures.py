"""What is kept of a model's training images, to know their copies when the images are out of reach.

The search is that of `search.py`, but one side has no pixels. In their place stands a sketch: one bit
for each cell of a small grid, which says whether the cell is brighter than its surroundings.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from farm.data.copies import keypoints, outlines
from farm.data.copies.candidates import Candidates
from farm.data.copies.compare import SAME, SAME_PATCH, evidence
from farm.data.copies.search import is_blank
from farm.data.decoded import Decoded
from farm.data.preprocess import to_grey
from farm.data.threads import in_threads
from farm.progress import Progress

SIDE = 64  # of a sketch, at most. Lettering on a scan is unreadable at this size
_POINTS = 200
_TABLES = range(28)
_CANDIDATES = 4  # of each kind, for each new image


@dataclass(frozen=True, eq=False)
class Signatures:
    """A row for each image that is not blank. Only the `large` ones have a row of keypoints."""

    ids: np.ndarray
    hashes: np.ndarray
    outlines: np.ndarray  # int8, (images, *outlines.SHAPE)
    side: np.ndarray  # a scalar
    sketches: np.ndarray  # packed bits, (images, bytes)
    large: np.ndarray
    counts: np.ndarray
    places: np.ndarray
    patterns: np.ndarray

    @classmethod
    def of(cls, images: Decoded, ids: np.ndarray, progress: Progress) -> Signatures:
        """Of the images with these numbers."""
        side = int(np.clip(np.median(_short_sides(images)), 1, SIDE))
        found = _describe(images.take(ids), progress, side)
        # ORB lists its keypoints from fine to coarse, so an even pick keeps every scale.
        counts = found.points["count"][:, 0]
        picked = np.arange(_POINTS) * np.maximum(counts, _POINTS)[:, None] // _POINTS
        rows = np.arange(len(counts))[:, None]
        return cls(
            ids=ids[found.numbers],
            hashes=images.index["hash"][ids[found.numbers]],
            outlines=np.rint(found.outlines * 127).astype(np.int8),
            side=np.array(side),
            sketches=found.sketches,
            large=found.large,
            counts=np.minimum(counts, _POINTS),
            places=found.points["place"][rows, 0, picked],
            patterns=found.points["pattern"][rows, 0, picked],
        )

    @classmethod
    def load(cls, path: Path) -> Signatures:
        with np.load(path, allow_pickle=False) as saved:
            return cls(**saved)

    def save(self, path: Path) -> None:
        np.savez_compressed(path, allow_pickle=False, **vars(self))

    def sketch(self, row: int) -> np.ndarray:
        side = int(self.side)
        return np.unpackbits(self.sketches[row], count=side * side).reshape(side, side)

    def points(self) -> np.ndarray:
        """As `keypoints.POINTS`, with none for the mirror images: the new images bring those."""
        points, kept = np.zeros(len(self.counts), keypoints.POINTS), self.places.shape[1]
        points["count"][:, 0] = self.counts
        points["place"][:, 0, :kept], points["pattern"][:, 0, :kept] = self.places, self.patterns
        return points


@dataclass(frozen=True, eq=False)
class _Described:
    numbers: np.ndarray  # of the images that are not blank; the other arrays follow them
    outlines: np.ndarray
    sketches: np.ndarray
    large: np.ndarray
    points: np.ndarray


def find_originals(known: Signatures, images: Decoded, progress: Progress) -> np.ndarray:
    """For each image, the id of a known image that shows the same scan, or -1."""
    by_hash = dict(zip(known.hashes.tolist(), known.ids.tolist(), strict=True))
    originals = np.array([by_hash.get(each, -1) for each in images.index["hash"].tolist()])
    unsettled = np.flatnonzero(originals < 0)
    new = _describe(images.take(unsettled), progress)
    if not len(new.numbers) or not len(known.ids):
        return originals
    numbers, count = unsettled[new.numbers], len(known.ids)
    large = np.concatenate([known.large, new.large])
    points, slots = np.concatenate([known.points(), new.points]), np.cumsum(large) - 1
    with progress.stage("Looking for copies of training images", len(numbers)) as advance:
        views = np.concatenate([known.outlines / np.float32(127), new.outlines])
        sides = (np.arange(len(views)) >= count).astype(int)
        alike = Candidates.none()
        for more in outlines.propose(views.reshape(-1, views.shape[2]), sides, _TABLES):
            alike = alike.merged(_from_new(more, count), _CANDIDATES)
        owners, both_large = np.flatnonzero(large), known.large.any() and new.large.any()
        voted = keypoints.propose(points, 8 * _CANDIDATES) if both_large else Candidates.none()
        voted = Candidates(owners[voted.one], owners[voted.other], voted.score, voted.pose)
        voted = voted.take((voted.one >= count) & (voted.other < count))
        voted = voted.merged(Candidates.none(), _CANDIDATES)

        def original(row: int) -> int:
            grey, own = to_grey(images[numbers[row]]), count + row
            for other, pose in _tried_by(own, alike):
                warp = outlines.warp_of(pose if pose >= 0 else ~pose)
                warp = cv2.invertAffineTransform(warp) if pose >= 0 else warp
                if _evidence(known.sketch(other), grey, warp) >= (SAME if large[other] else SAME_PATCH):
                    return known.ids[other]
            for other, mirrored in _tried_by(own, voted):
                found = keypoints.align(points[slots[other]], points[slots[own]], mirrored)
                if found is not None and _evidence(known.sketch(other), grey, found) >= SAME:
                    return known.ids[other]
            return -1

        for number, each in zip(numbers, in_threads(original, range(len(numbers))), strict=True):
            originals[number] = each
            advance(1)
    return originals


def _describe(images: Decoded, progress: Progress, side: int = 0) -> _Described:
    """Without a `side`, no sketches are made."""
    count, large = len(images), _short_sides(images) >= keypoints.LEAST_SIDE
    shown, views = np.zeros(count, bool), np.zeros((count, *outlines.SHAPE), np.float32)
    sketches = np.zeros((count, -(-side * side // 8)), np.uint8)
    points, slots = np.zeros(large.sum(), keypoints.POINTS), np.cumsum(large) - 1

    def describe(number: int) -> None:
        grey = to_grey(images[number])
        if not is_blank(grey):
            shown[number], views[number] = True, outlines.outline(grey)
            if side:
                sketches[number] = np.packbits(_sketch(grey, side))
            if large[number]:
                points[slots[number]] = keypoints.keypoints(grey)

    with progress.stage("Describing images", count) as advance:
        for _ in in_threads(describe, range(count)):
            advance(1)
    outlines.normalise(views)
    return _Described(
        np.flatnonzero(shown), views[shown], sketches[shown], large[shown], points[shown[large]]
    )


def _short_sides(images: Decoded) -> np.ndarray:
    return np.minimum(images.index["rows"], images.index["columns"])


def _sketch(grey: np.ndarray, side: int) -> np.ndarray:
    small = cv2.resize(grey.astype(np.float32), (side, side), interpolation=cv2.INTER_AREA)
    # The margin keeps flat regions flat, where the sign alone would follow rounding.
    return (small - cv2.GaussianBlur(small, (0, 0), 2.0) > 0.5).astype(np.uint8)


def _evidence(sketch: np.ndarray, grey: np.ndarray, warp: np.ndarray) -> float:
    """`warp` leads from the sketch to the image, which is sketched with cells of the same true size."""
    zoom = np.clip(abs(np.linalg.det(warp[:, :2])) ** 0.5, 0.25, 4)
    return evidence(255 * sketch, 255 * _sketch(grey, max(round(len(sketch) / zoom), 1)), warp)


def _from_new(found: Candidates, known: int) -> Candidates:
    """Put the new image first in each pair. A pair that is turned round has the complement of its pose."""
    turned = found.one < known
    return Candidates(
        np.maximum(found.one, found.other),
        np.minimum(found.one, found.other),
        found.score,
        np.where(turned, ~found.pose, found.pose),
    )


def _tried_by(image: int, candidates: Candidates) -> Sequence[tuple[int, int]]:
    span = slice(*candidates.one.searchsorted([image, image + 1]))
    return list(zip(candidates.other[span].tolist(), candidates.pose[span].tolist(), strict=True))
