"""From a data set's images to its groups of copies.

Cheap signatures propose a few candidates for each image, and only a comparison of the aligned
pixels joins two of them. So the work grows with the number of images, not of pairs.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np

from farm.cache import Cache, digest
from farm.data.copies import keypoints, outlines
from farm.data.copies.candidates import Candidates
from farm.data.copies.compare import SAME, SAME_PATCH, evidence
from farm.data.decoded import Decoded
from farm.data.groups import join
from farm.data.preprocess import to_grey
from farm.data.processes import in_processes
from farm.data.threads import in_threads
from farm.progress import Progress

_VERSION = 5
_CANDIDATES = 12  # kept for each image
_PATIENCE = 3  # an image gives up after this many have failed
_LEAST_ROUND = 2000
_STAGES = range(2), range(2, 6), range(6, 14), range(14, 28)  # of tables

Pair = Sequence[int]  # two images and their pose
Comparison = Callable[[Sequence[Pair]], Iterable[bool]]


def find_copies(images: Decoded, cache: Cache, progress: Progress) -> np.ndarray:
    """For each image, the number of the first image that shows the same scan."""
    name = f"copies/{digest(_VERSION, images.digest)}.npy"
    if found := cache.find(name):
        return np.load(found)
    _, firsts, twins = np.unique(images.index["hash"], return_index=True, return_inverse=True)
    distinct = np.sort(firsts)
    groups, blank = _search(images.take(distinct), cache, progress)
    twins = np.searchsorted(distinct, firsts[twins])
    # Two blank patches are equal by nature, not because one was copied.
    copies = np.where(blank[twins], np.arange(len(images)), distinct[groups[twins]])
    with cache.writing(name) as draft, draft.open("wb") as file:
        np.save(file, copies)
    return copies


def _search(images: Decoded, cache: Cache, progress: Progress) -> tuple[np.ndarray, np.ndarray]:
    count = len(images)
    is_large = np.minimum(images.index["rows"], images.index["columns"]) >= keypoints.LEAST_SIDE
    large = np.flatnonzero(is_large)
    slots = np.cumsum(is_large) - 1
    signatures, blank = np.zeros((count, *outlines.SHAPE), np.float32), np.zeros(count, bool)
    with cache.scratch() as folder:
        points = np.memmap(folder / "keypoints", keypoints.POINTS, "w+", shape=max(len(large), 1))

        def describe(number: int) -> tuple[np.ndarray | None, np.ndarray | None]:
            grey = to_grey(images[number])
            if is_blank(grey):
                return None, None
            return outlines.outline(grey), keypoints.keypoints(grey) if is_large[number] else None

        def alike(pair: Pair) -> bool:
            one, other, pose = pair
            needed = SAME if is_large[one] and is_large[other] else SAME_PATCH
            return evidence(images[one], images[other], outlines.warp_of(pose)) >= needed

        def share_points(pair: Pair) -> bool:
            one, other, mirrored = pair
            warp = keypoints.align(points[slots[one]], points[slots[other]], mirrored)
            return warp is not None and evidence(images[one], images[other], warp) >= SAME

        with progress.stage("Describing images", count) as advance:
            for number, (outline, found) in enumerate(in_processes(describe, range(count))):
                blank[number] = outline is None
                if outline is not None:
                    signatures[number] = outline
                if found is not None:
                    points[slots[number]] = found
                advance(1)
        with progress.stage("Looking for copies"):
            groups = _by_outline(outlines.normalise(signatures), count, partial(in_processes, alike))
            voted = keypoints.propose(points, _CANDIDATES)
            voted = Candidates(large[voted.one], large[voted.other], voted.score, voted.pose)
            return _confirm(groups, voted, partial(in_threads, share_points), keypoints.LIKELY), blank


def _by_outline(views: np.ndarray, count: int, same: Comparison) -> np.ndarray:
    """The closest copies are joined between stages. Otherwise an image's flips would hide its crops."""
    groups, found = np.arange(count), Candidates.none()
    for tables in _STAGES:
        groups = _confirm(groups, found.take(found.score >= outlines.LIKELY), same, outlines.LIKELY)
        found = found.take(found.score < outlines.LIKELY)
        for more in outlines.propose(views, groups, tables):
            found = found.merged(more, _PATIENCE + 1)
    return _confirm(groups, found, same, outlines.LIKELY)


def _confirm(groups: np.ndarray, candidates: Candidates, same: Comparison, likely: float) -> np.ndarray:
    """In rounds, each image tries its best candidate outside its group.

    In a large data set only the best tenth take part in a round, and the search ends when a whole round
    that reaches below `likely` finds copies at less than one in `_LEAST_ROUND`.
    """
    failures, most = np.zeros(len(groups), int), max(_LEAST_ROUND, len(groups) // 10)
    while True:
        candidates = candidates.take(
            (groups[candidates.one] != groups[candidates.other]) & (failures[candidates.one] < _PATIENCE)
        )
        rows = np.unique(candidates.one, return_index=True)[1]
        if not len(rows):
            return groups
        rows = rows[np.argsort(-candidates.score[rows], kind="stable")[:most]]
        tried = candidates.take(rows)
        pairs = np.column_stack([tried.one, tried.other, tried.pose]).tolist()
        passed = np.array(list(same(pairs)))
        if len(rows) == most and tried.score[-1] < likely and passed.sum() < most // _LEAST_ROUND:
            return groups
        groups = join(groups, tried.one[passed], tried.other[passed])
        failures[tried.one[~passed]] += 1
        candidates = candidates.take(np.delete(np.arange(len(candidates.one)), rows))


def is_blank(grey: np.ndarray) -> bool:
    """Nearly all one shade, or a sliver."""
    shades = np.bincount(grey.ravel())
    top = int(shades.argmax())
    return bool(grey.size - shades[max(top - 1, 0) : top + 2].sum() < 32)
