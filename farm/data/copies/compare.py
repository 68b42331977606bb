"""Do two images show the same scan? Lay one over the other, and compare their fine detail.

Merely similar images share shading, outlines and lettering. Only copies share texture in most places.
"""

import cv2
import numpy as np

from farm.data.decode import shrink
from farm.data.preprocess import to_grey

# The closest unrelated pairs give evidence of about 10. Neighbouring frames of one ultrasound scan give
# 20 or more, and copies far more. Small patches come in such numbers that they need a wider margin.
SAME = 15
SAME_PATCH = 22
_SIDE = 128
_TILE = 8
_FLAT = 0.06  # grey levels per pixel; weaker detail is rounding
_LEAST_OVERLAP = 0.5  # of the image that shows less
_LEAST_TILES = 6
_STRONG, _LETTERING = 0.6, 0.85  # correlations
_MIDDLE = 0.2  # of each side: the spread of the weight that favours the middle


def evidence(one: np.ndarray, other: np.ndarray, warp: np.ndarray) -> float:
    """Fisher's z of the median tile's correlation, times the root of the number of pixels compared.

    `warp` is a rough 2×3 map from `one` to `other`, with both images running from 0 to 1.
    """
    area = abs(np.linalg.det(warp[:, :2]))
    if not 0.1 < area < 10:
        return 0
    if area > 1:  # work in the frame of the image that shows less
        one, other, warp, area = other, one, cv2.invertAffineTransform(warp), 1 / area
    one = shrink(to_grey(one), min(_SIDE, round(max(other.shape[:2]) * area**0.5)))
    other = shrink(to_grey(other), round(max(one.shape) / area**0.5))
    if min(*one.shape, *other.shape) < 2 * _TILE:
        return 0
    one, other = one.astype(np.float32), other.astype(np.float32)
    warp = _from_unit(other) @ np.vstack([warp, [0, 0, 1]]) @ np.linalg.inv(_from_unit(one))
    try:
        warp = cv2.findTransformECC(one, other, warp[:2].astype(np.float32), cv2.MOTION_AFFINE, (3, 8, 2e-3))[
            1
        ]
    except cv2.error:  # it raises when the images are unrelated
        return 0
    flags, size = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, one.shape[::-1]
    laid = cv2.warpAffine(other, warp, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    covered = _tile_means(cv2.warpAffine(np.ones_like(other), warp, size, flags=flags)).real
    if covered.mean() < _LEAST_OVERLAP:
        return 0
    correlations, textured = _correlate(_slopes(one), _slopes(laid))
    # Tiles beside a flat background hold outlines and lettering, which one scanner's images all share.
    telling = ~_widened(~textured) & (covered > 0.8)
    if 0 < _median(correlations, telling) < _STRONG:
        # Patches that match far better than the rest are lettering too, and would lift the median.
        telling &= ~_widened(correlations > _LETTERING)
    median = np.clip(_median(correlations, telling), 0, 0.99)
    return float(np.arctanh(median) * (telling.mean() * one.size) ** 0.5)


def _widened(tiles: np.ndarray) -> np.ndarray:
    return cv2.dilate(tiles.astype(np.uint8), np.ones((3, 3), np.uint8)).astype(bool)


def _median(correlations: np.ndarray, telling: np.ndarray) -> float:
    """The lower of the plain median and one that favours the middle, where a screenshot has its scan."""
    if telling.sum() < _LEAST_TILES:
        return 0
    down, across = (np.exp(-0.5 * (np.linspace(-0.5, 0.5, n) / _MIDDLE) ** 2) for n in telling.shape)
    order = np.argsort(correlations[telling])
    weights = np.cumsum(np.outer(down, across)[telling][order])
    middle = min((len(order) - 1) // 2, np.searchsorted(weights, weights[-1] / 2))
    return float(correlations[telling][order[middle]])


def _from_unit(image: np.ndarray) -> np.ndarray:
    height, width = image.shape
    return np.array([[width, 0, -0.5], [0, height, -0.5], [0, 0, 1]])


def _slopes(image: np.ndarray) -> np.ndarray:
    """The gradient of the fine detail, as complex numbers."""
    detail = cv2.GaussianBlur(image, (0, 0), 0.7) - cv2.GaussianBlur(image, (0, 0), 2.0)
    return cv2.Sobel(detail, -1, 1, 0, scale=1 / 8) + 1j * cv2.Sobel(detail, -1, 0, 1, scale=1 / 8)


def _tile_means(plane: np.ndarray) -> np.ndarray:
    pairs = plane.astype(np.complex64, copy=False).view(np.float32).reshape(*plane.shape, 2)
    tiles = round(plane.shape[1] / _TILE), round(plane.shape[0] / _TILE)
    return cv2.resize(pairs, tiles, interpolation=cv2.INTER_AREA).view(np.complex64)[..., 0]


def _correlate(one: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each tile, how the slopes correlate along its edges, and whether it has texture.

    Across an edge, any two edges would agree. Squaring a complex slope doubles its angle, so the
    mean square points across the tile's edges.
    """
    pairs = ((one, other), (one, one), (other, other))
    plain = np.array([_tile_means(a * b.conj()).real for a, b in pairs])
    doubled = np.array([_tile_means(a * b) for a, b in pairs])
    across = np.exp(-1j * np.angle(doubled[1] + doubled[2]))
    both, first, second = (plain - (doubled * across).real) / 2
    return both / np.sqrt(np.abs(first * second) + 1e-9), np.maximum(first, second) > _FLAT**2
