"""The members' maps, laid over the image as it was decoded."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from farm.data.preprocess import Preparation
from farm.errors import FarmError, unknown
from farm.inference import saliency
from farm.inference.model import Model
from farm.training.final import Refitted

AUTO, GRAD_CAM, OCCLUSION = "auto", "grad-cam", "occlusion"


@dataclass(frozen=True)
class Heatmaps:
    """Maps have the height and width of `image`."""

    image: np.ndarray
    probabilities: np.ndarray
    label: int  # the class that is explained
    evidence: np.ndarray  # from 0 to 1 at its peak; all 0 if no place speaks for the class
    attention: np.ndarray | None  # CBAM's gate; NaN where a crop hid the image from it


def choose_methods(model: Model, method: str) -> list[str]:
    """One for each member."""
    if method not in (AUTO, GRAD_CAM, OCCLUSION):
        raise FarmError(unknown("method", method, [AUTO, GRAD_CAM, OCCLUSION]))
    obstacles = [saliency.why_no_grad_cam(member) for member in model.members]
    if method == GRAD_CAM and any(obstacles):
        raise FarmError(
            f"Grad-CAM cannot explain this model: {next(filter(None, obstacles))}. Leave out --method."
        )
    return [OCCLUSION if obstacle or method == OCCLUSION else GRAD_CAM for obstacle in obstacles]


def heatmaps(model: Model, image: np.ndarray, methods: Sequence[str], label: int | None) -> Heatmaps:
    """Explain a class, by default the answer. An ensemble's members each count by their weight."""
    prepared = model.prepared(image)
    probabilities = model.from_prepared([prepared])[0]
    label = int(model.scores(probabilities).argmax()) if label is None else label

    def laid(member: Refitted, find: Callable[..., np.ndarray], outside: float, *rest: int) -> np.ndarray:
        preparation = member.trial.preparation
        whole = np.full(image.shape[:2], outside, np.float32)
        part = whole[seen_part(image, preparation)]
        part[:] = cv2.resize(find(member, prepared[preparation], *rest), part.shape[::-1])
        return whole

    evidence = np.zeros(image.shape[:2], np.float32)
    gates, shares = [], []
    for member, method, weight in zip(model.members, methods, model.weights, strict=True):
        find = saliency.grad_cam if method == GRAD_CAM else saliency.occlusion
        evidence += weight * _to_one(laid(member, find, 0, label))
        if saliency.has_attention(member):
            gates.append(laid(member, saliency.attention, np.nan))
            shares.append(weight)
    attention = np.average(gates, 0, shares).clip(0, 1) if gates else None
    return Heatmaps(image, probabilities, label, _to_one(evidence), attention)


def peak(values: np.ndarray) -> tuple[int, int] | None:
    """The row and column of the highest value. A flat map has none."""
    if not np.nanmax(values) > np.nanmin(values):
        return None
    row, column = np.unravel_index(np.nanargmax(values), values.shape)
    return int(row), int(column)


def _to_one(values: np.ndarray) -> np.ndarray:
    return values / values.max() if values.max() > 0 else np.zeros_like(values)


def seen_part(image: np.ndarray, preparation: Preparation) -> tuple[slice, slice]:
    """What is left of the image after steps that crop, which they do by returning a slice of their input."""
    top, left, (height, width) = 0, 0, image.shape[:2]
    for step in preparation.functions:
        before = np.ascontiguousarray(image)
        image = step(before)
        is_slice = np.may_share_memory(image, before) and image.strides == before.strides
        if is_slice and before.shape[:2] == (height, width):
            rows, rest = divmod(image.ctypes.data - before.ctypes.data, before.strides[0])
            top, left, (height, width) = top + rows, left + rest // before.strides[1], image.shape[:2]
    return np.s_[top : top + height], np.s_[left : left + width]
