"""Do two images show the same scan? Lay one over the other, and compare their fine detail.

Merely similar images share outlines and shading. Only copies share detail in most places.
"""

import cv2
import numpy as np

from farm.data.decode import shrink
from farm.data.preprocess import to_grey

SAME = 0.6  # the least agreement between copies
_SIDE = 128
_TILES = 6
_FLAT = 0.35  # grey levels; weaker detail is rounding
_LEAST_OVERLAP = 0.6  # of the smaller image


def agreement(one: np.ndarray, other: np.ndarray, warp: np.ndarray, *, refine: bool) -> float:
    """The median correlation of detail over tiles of the overlap, so that annotations do not count.

    `warp` is a 2×3 map from `one` to `other`, with both images running from 0 to 1.
    """
    area = abs(np.linalg.det(warp[:, :2]))
    if not 0.1 < area < 10:
        return 0
    if area > 1:  # work in the frame of the image that shows less
        one, other, warp, area = other, one, cv2.invertAffineTransform(warp), 1 / area
    one = shrink(to_grey(one), min(_SIDE, round(max(other.shape[:2]) * area**0.5)))
    other = shrink(to_grey(other), round(max(one.shape) / area**0.5))
    if min(*one.shape, *other.shape) < 2 * _TILES:
        return 0
    one, other = one.astype(np.float32), other.astype(np.float32)
    warp = (_from_unit(other) @ np.vstack([warp, [0, 0, 1]]) @ np.linalg.inv(_from_unit(one)))[:2]
    warp = warp.astype(np.float32)
    if refine:
        try:
            warp = cv2.findTransformECC(one, other, warp, cv2.MOTION_AFFINE, (3, 8, 2e-3), None, 5)[1]
        except cv2.error:  # it raises when the images are unrelated
            return 0
    flags, size = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, one.shape[::-1]
    laid = cv2.warpAffine(other, warp, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    covered = cv2.warpAffine(np.ones_like(other), warp, size, flags=flags)
    return _correlation(_detail(one), _detail(laid), covered)


def _from_unit(image: np.ndarray) -> np.ndarray:
    height, width = image.shape
    return np.array([[width, 0, -0.5], [0, height, -0.5], [0, 0, 1]])


def _detail(image: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), 0.8) - cv2.GaussianBlur(image, (0, 0), 2.0)


def _correlation(one: np.ndarray, other: np.ndarray, covered: np.ndarray) -> float:
    planes = cv2.merge([one * other, one * one, other * other, covered])
    both, first, second, cover = (
        cv2.resize(planes, (_TILES, _TILES), interpolation=cv2.INTER_AREA).reshape(-1, 4).T
    )
    if cover.mean() < _LEAST_OVERLAP:
        return 0
    telling = (cover > 0.8) & (np.maximum(first, second) > _FLAT**2)
    if telling.sum() < _TILES:
        return 0
    scores = np.sort(both[telling] / np.sqrt(first[telling] * second[telling] + 1e-6))
    return float(scores[(len(scores) - 1) // 2])
