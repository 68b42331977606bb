"""Where in its input one member of a model finds its evidence for a class.

Each function takes prepared pixels of shape (size, size, channels), and gives a map of shape (size, size).
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any
from unittest import mock

import cv2
import numpy as np
import torch

from farm.inference.cells import Grids, spread, tracing
from farm.models.backbones import as_map
from farm.models.vanilla import Vanilla
from farm.spec.vanilla import POOLS
from farm.training.final import Refitted
from farm.training.inputs import Images

if TYPE_CHECKING:
    from farm.models.classifiers import FittedClassifier

_LINEAR = ("logistic", "lda")
_WINDOW, _PLACES = 0.25, 10  # an occluder's share of the side, and its places along each
_LEAST = 1e-6  # probability, so that log odds stay finite

Tap = Callable[[torch.Tensor], torch.Tensor]


def why_no_grad_cam(member: Refitted) -> str | None:
    config = member.trial.config
    if member.classifier and config["classifier"] not in _LINEAR:
        return f"its classifier, {config['classifier']}, gives no gradients"
    if not member.network and config["layer"] == "pre_logits" and _has_class_token(member.backbone):
        return "its features are a transformer's class token, which has no feature map behind it"
    return None


def grad_cam(member: Refitted, pixels: np.ndarray, label: int) -> np.ndarray:
    """Grad-CAM (Selvaraju et al. 2017) on the last feature map, for a class's logit above the mean logit.

    Gradients are not averaged over places. Under a head that pools, they are equal everywhere and this
    changes nothing. Under one that flattens, it keeps the map true to the head (HiResCAM, Draelos and
    Carin 2020).
    """
    images, maps = Images(member.trial, torch.from_numpy(pixels[None])), []

    def tap(output: torch.Tensor) -> torch.Tensor:
        maps.append(output.detach().requires_grad_())
        return maps[-1].clone()  # later layers may work in place

    with torch.enable_grad(), _last_map(member, tap) as spatial, _tracing(member) as grids:
        features = images.over_views(member.embed, images.batch(torch.arange(1)))
        score, offset = _score(member, features, label)
        gradients = torch.autograd.grad(score, maps)
    products = [spatial(each.detach().float() * slope) for each, slope in zip(maps, gradients, strict=True)]
    cams = [product.sum(1, keepdim=True) * len(maps) + offset / product[0, 0].numel() for product in products]
    return _joined([cam.relu() for cam in cams], images, member, grids)


def occlusion(member: Refitted, pixels: np.ndarray, label: int) -> np.ndarray:
    """How far the class's log odds fall when a place is covered (Zeiler and Fergus 2014).

    The cover has the image's mean colour. A black one would look like a lesion in ultrasound.
    """
    size = len(pixels)
    side = max(1, round(size * _WINDOW))
    starts = np.linspace(0, size - side, _PLACES).round().astype(int)
    windows = [np.s_[top : top + side, left : left + side] for top in starts for left in starts]
    covered = np.repeat(pixels[None], len(windows) + 1, 0)
    for image, window in zip(covered, windows, strict=False):
        image[window] = pixels.mean((0, 1)).round()
    probabilities = member.from_pixels(torch.from_numpy(covered), np.arange(len(covered)))
    others = np.delete(probabilities, label, 1).sum(1)
    odds = np.log(probabilities[:, label] + _LEAST) - np.log(others + _LEAST)
    falls, counts = np.zeros((2, size, size), np.float32)
    for window, fall in zip(windows, odds[-1] - odds, strict=False):
        falls[window] += fall
        counts[window] += 1
    return np.maximum(cv2.GaussianBlur(falls / counts, (0, 0), side / 6), 0)


def has_attention(member: Refitted) -> bool:
    return member.trial.config.get("attention") == "cbam"


def attention(member: Refitted, pixels: np.ndarray) -> np.ndarray:
    """CBAM's spatial gate, from 0 to 1. It is the same for every class."""
    assert member.network
    images, gates = Images(member.trial, torch.from_numpy(pixels[None])), []
    gate = member.network.get_submodule("attention.spatial.gate")
    with gate.register_forward_hook(lambda _, __, output: gates.append(output)), _tracing(member) as grids:
        images.through(member.embed, np.arange(1))
    return _joined(gates, images, member, grids)


def _tracing(member: Refitted) -> AbstractContextManager[Grids]:
    return tracing(member.network or member.backbone, member.trial.size)


def _has_class_token(backbone: torch.nn.Module) -> bool:
    return getattr(backbone, "num_prefix_tokens", 0) > 0


@contextmanager
def _last_map(member: Refitted, tap: Tap) -> Iterator[Tap]:
    """Pass the last feature map through `tap`. Yields what brings it to (1, channels, height, width)."""
    network: Any = member.network
    if isinstance(network, Vanilla):
        layer = network.convs[-1]
    elif network and member.trial.config["attention"] != "none" and network.inner is None:
        layer = network.attention
    else:
        backbone: Any = network.backbone if network else member.backbone
        forward = backbone.forward_features  # a method, so it takes no hook
        with mock.patch.object(backbone, "forward_features", lambda *a, **k: tap(forward(*a, **k))):
            yield lambda maps: as_map(backbone, maps)
        return
    with layer.register_forward_hook(lambda _, __, output: tap(output)):
        yield lambda maps: maps


def _score(member: Refitted, features: torch.Tensor, label: int) -> tuple[torch.Tensor, float]:
    """The class's logit above the mean, and a part of it that belongs to all places alike."""
    if not member.classifier:
        assert member.network
        logits = member.network.classify(features)[0]
        return logits[label] - logits.mean(), 0
    slopes, offsets = _as_linear(member.classifier, features.shape[1])
    slope = torch.from_numpy(slopes[label] - slopes.mean(0)).to(features)
    # A scaler moves much of the logit into the offset. Without it, a map could be negative throughout.
    return features[0] @ slope, float(offsets[label] - offsets.mean())


def _as_linear(classifier: FittedClassifier, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Slopes (classes, features) and offsets (classes,) of the logits, through the PCA and the scaler."""
    slopes, steps = classifier.estimator.coef_, classifier.front.named_steps
    if "pca" in steps:
        slopes = slopes @ steps["pca"].components_
    if "scale" in steps:
        slopes = slopes / steps["scale"].scale_
    offsets = classifier.estimator.decision_function(classifier.front.transform(np.zeros((1, width)))).ravel()
    if len(slopes) == 1:  # of two classes, the first has a logit of 0
        return np.pad(slopes, ((1, 0), (0, 0))), np.pad(offsets, (1, 0))
    return slopes, offsets


def _joined(maps: list[torch.Tensor], images: Images, member: Refitted, grids: Grids) -> np.ndarray:
    """The mean of the test views' maps, each of shape (1, 1, height, width), over the image's pixels."""
    placed = (_placed(each[0, 0].float().cpu().numpy(), member, grids)[None, None] for each in maps)
    return np.mean([np.flip(each, axes)[0, 0] for each, axes in zip(placed, images.flips, strict=True)], 0)


def _placed(cells: np.ndarray, member: Refitted, grids: Grids) -> np.ndarray:
    """Spread a map over the pixels that its cells stand for."""
    size, network = member.trial.size, member.network
    if not isinstance(network, Vanilla):
        return np.maximum(spread(cells, size, grids), 0)
    # Convolutions without padding give the border no cells, and max-pooling leaves gradients in few of them.
    span = len(cells) * POOLS[0]
    margin = (network.used - span) // 2
    padded = np.pad(cv2.resize(cells, (span, span)), (margin, size - span - margin))
    return cv2.GaussianBlur(padded, (0, 0), POOLS[0] * POOLS[1] / 2)
