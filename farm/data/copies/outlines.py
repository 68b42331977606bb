"""Candidates whose coarse pattern is alike, up to flips, quarter turns and mild crops.

This works on any image, down to small patches that have no keypoints.
"""

from collections.abc import Iterator
from functools import cache

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from farm.data.copies.candidates import Candidates
from farm.data.threads import in_threads

_GRID = 32
_ORDERS = 7  # cosine terms along each side
# The whole image, then crops of it, as (left, top, side).
_VIEWS = np.array(
    [
        (0, 0, 1),
        (0.05, 0.05, 0.9),
        (0.1, 0.1, 0.8),
        *((x, y, 0.85) for x in (0.015, 0.135) for y in (0.015, 0.135)),
    ]
)
_QUERIES = 32  # these are compared at once with a window of the sorted views
_WINDOW = 512
_LEAST_SIMILARITY = 0.65
LIKELY = 0.88  # a candidate this similar is always compared
SHAPE = (len(_VIEWS), _ORDERS**2)


def outline(grey: np.ndarray) -> np.ndarray:
    """The low cosine terms of each view, with shape `SHAPE`."""
    small = cv2.resize(grey, (_GRID, _GRID), interpolation=cv2.INTER_AREA).astype(np.float32)
    # Pulling in the extremes keeps a bright annotation from ruling the pattern.
    mean, deviation = (float(value[0, 0]) for value in cv2.meanStdDev(small))
    small = (small - mean).clip(-2 * deviation, 2 * deviation)
    down, across = _bases()
    return (down @ small @ across).reshape(SHAPE)


def normalise(outlines: np.ndarray) -> np.ndarray:
    """Overwrite `outlines`, of shape (images, *SHAPE), and return it as one unit vector for each view."""
    views = outlines.reshape(-1, _ORDERS**2)
    # Natural images are mostly shading. This evens the terms out, and drops the mean.
    views *= np.hypot(*np.mgrid[:_ORDERS, :_ORDERS]).ravel().astype(np.float32) ** 0.4
    views /= np.sqrt(np.einsum("ij,ij->i", views, views))[:, None] + 1e-6
    return views


def propose(views: np.ndarray, groups: np.ndarray, tables: range) -> Iterator[Candidates]:
    """From each table, every image's nearest view outside its group, in time that grows as n log n.

    A table sorts the views by random hyperplanes (Charikar 2002) and compares neighbours.
    """
    # The products are too small for BLAS to share out, so each thread takes a whole table.
    with threadpool_limits(1, "blas"):
        yield from in_threads(lambda seed: _search_table(views, groups, seed), tables)


def warp_of(pose: int) -> np.ndarray:
    """The map from a candidate's first image to its second."""
    view, turn = divmod(pose, 8)
    left, top, side = _VIEWS[view]
    linear = _turns()[2][turn]
    return np.column_stack([side * linear, side * (0.5 - linear @ [0.5, 0.5]) + [left, top]])


def _search_table(views: np.ndarray, groups: np.ndarray, seed: int) -> Candidates:
    count = len(groups)
    places, signs, linear = _turns()
    # Of its eight turns, each view takes the one that points furthest along a random direction.
    # Copies then mostly take matching turns, at an eighth of the cost of trying all.
    directions = np.random.default_rng(seed).standard_normal((25, views.shape[1])).astype(np.float32)
    turned = np.zeros((8, *directions.shape), np.float32)
    for turn in range(8):
        turned[turn][:, places[turn]] = directions * signs[turn]
    turns, codes = np.empty(len(views), np.int8), np.empty(len(views), np.int32)
    weights = 2.0 ** np.arange(24, dtype=np.float32)
    for start in range(0, len(views), 1 << 13):
        block = views[start : start + (1 << 13)]
        taken = turns[start : start + len(block)] = (block @ turned[:, 0].T).argmax(axis=1)
        for turn in range(8):
            rows = np.flatnonzero(taken == turn)
            codes[start + rows] = (block[rows] @ turned[turn, 1:].T > 0) @ weights
    order = np.argsort(codes, kind="stable")
    ranks = np.flatnonzero(order % len(_VIEWS) == 0)
    window = min(_WINDOW, len(views))
    best, similarity = np.zeros(count, np.int64), np.zeros(count, np.float32)
    step = _QUERIES * 16
    for first in range(0, count, step):
        chunk = ranks[first : first + step]
        asking = np.pad(chunk, (0, -len(chunk) % _QUERIES), mode="edge").reshape(-1, _QUERIES)
        starts = ((asking[:, 0] + asking[:, -1] - window) // 2).clip(0, len(views) - window)
        low, high = min(starts[0], chunk[0]), max(starts[-1] + window, chunk[-1] + 1)
        ids = order[low:high]
        near = views.take(ids, axis=0)  # three times as fast as indexing
        for turn in range(1, 8):
            rows = np.flatnonzero(turns[ids] == turn)
            near[rows] = near[rows][:, places[turn]] * signs[turn]
        columns = starts[:, None] - low + np.arange(window)
        scores = near[asking - low] @ near[columns].transpose(0, 2, 1)
        images = ids // len(_VIEWS)
        owners = groups[images].astype(np.int32)
        scores[owners[asking - low][:, :, None] == owners[columns][:, None, :]] = 0
        top = scores.argmax(axis=2)
        best[images[asking - low]] = ids[np.take_along_axis(columns, top, axis=1)]
        similarity[images[asking - low]] = np.take_along_axis(scores, top[..., None], axis=2)[..., 0]
    one = np.flatnonzero(similarity > _LEAST_SIMILARITY)
    other, view = np.divmod(best[one], len(_VIEWS))
    # The one turn that does as much as the first image's, followed by undoing the second's.
    relative = np.einsum("bji,ajk->abik", linear, linear)[:, :, None] == linear
    between = relative.all(axis=(3, 4)).argmax(axis=2)[turns[one * len(_VIEWS)], turns[best[one]]]
    return Candidates(one, other, similarity[one], view * 8 + between)


@cache
def _bases() -> tuple[np.ndarray, np.ndarray]:
    """Matrices that take a thumbnail's rows and columns to each view's cosine terms."""

    def basis(start: float, side: float) -> np.ndarray:
        fine = ((np.arange(_GRID * 16) + 0.5) / (_GRID * 16) - start) / side
        terms = np.cos(np.pi * np.arange(_ORDERS)[:, None] * fine) * ((fine > 0) & (fine < 1))
        return terms.reshape(_ORDERS, _GRID, 16).mean(axis=2).astype(np.float32)

    down = np.stack([basis(top, side) for _, top, side in _VIEWS])
    return down, np.stack([basis(left, side).T for left, _, side in _VIEWS])


@cache
def _turns() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The eight flips and quarter turns: how each reorders and negates the terms, and moves a point."""
    down, across = np.mgrid[:_ORDERS, :_ORDERS]
    places, signs, linear = [], [], []
    for swap in (False, True):
        for y in (1, -1):
            for x in (1, -1):
                places.append((across * _ORDERS + down if swap else down * _ORDERS + across).ravel())
                signs.append((x**across * y**down).ravel())
                linear.append([[0, x], [y, 0]] if swap else [[x, 0], [0, y]])
    return np.array(places), np.array(signs, np.float32), np.array(linear)
