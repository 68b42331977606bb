"""Preprocessing steps for mammograms, which have one bright breast on a dark ground."""

import cv2
import numpy as np

from farm.data.decode import shrink
from farm.data.preprocess import to_grey

_SIDE = 256


def breast_mask(image: np.ndarray) -> np.ndarray:
    """The largest bright region, as uint8 0 or 1 and at most 256 pixels long. All 1 if there is none."""
    small = cv2.GaussianBlur(shrink(to_grey(image), _SIDE), (0, 0), 1)
    otsu = cv2.threshold(small, 0, 1, cv2.THRESH_OTSU)[0]
    ground = float(np.median(small[small <= otsu])) if small.min() <= otsu else 0
    # Otsu's level alone would cut off the fat under the skin.
    bright = (small > ground + max(0.25 * (otsu - ground), 2)).astype(np.uint8)
    # Opening parts the breast from the film's bright edges, and from labels that touch it.
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (max(small.shape) // 48 * 2 + 1,) * 2)
    outlines = cv2.findContours(
        cv2.morphologyEx(bright, cv2.MORPH_OPEN, disc, borderType=cv2.BORDER_CONSTANT, borderValue=(0,)),
        cv2.RETR_EXTERNAL,
        cv2.CHAIN_APPROX_SIMPLE,
    )[0]
    if not outlines:
        return np.ones_like(small)
    mask = cv2.drawContours(np.zeros_like(small), [max(outlines, key=cv2.contourArea)], 0, (1,), cv2.FILLED)
    return cv2.dilate(mask, np.ones((3, 3), np.uint8))


def crop_breast(image: np.ndarray, *, margin: float) -> np.ndarray:
    left, top, width, height = cv2.boundingRect(_full_mask(image))
    extra = round(margin * max(width, height))
    return image[max(top - extra, 0) : top + height + extra, max(left - extra, 0) : left + width + extra]


def remove_labels(image: np.ndarray) -> np.ndarray:
    return cv2.bitwise_and(image, image, mask=_full_mask(image))


def _full_mask(image: np.ndarray) -> np.ndarray:
    return cv2.resize(breast_mask(image), image.shape[1::-1], interpolation=cv2.INTER_LINEAR)
