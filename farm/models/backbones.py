"""Building timm models, loading their weights, and telling their stages apart."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import timm
import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from farm.errors import FarmError
from farm.models.catalog import Backbone


class _Blank(TorchFunctionMode):
    """Marks a tensor with one NaN in place of drawing its random values.

    That saves seconds on a large model. It also exposes any layer that a weights file leaves out,
    which timm would leave random without a word.
    """

    DRAWS = frozenset({"normal_", "uniform_", "kaiming_uniform_"})

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if getattr(func, "__name__", "") not in self.DRAWS:
            return func(*args, **kwargs)
        tensor = args[0] if args else kwargs["tensor"]
        if tensor.numel():
            tensor.data[(0,) * tensor.ndim] = math.nan
        return tensor


def build_blank(name: str, size: int | None, **options: Any) -> nn.Module:
    """A model without a classifier, whose weights mean nothing unless `options` load some."""
    with _Blank():
        return timm.create_model(name, num_classes=0, img_size=size, **options)


def load_backbone(backbone: Backbone, weights: Path) -> nn.Module:
    try:
        state = timm.models.load_state_dict(str(weights))
        model = build_blank(
            backbone.name,
            backbone.size if backbone.fixed_size else None,
            pretrained=True,
            # A number of classes that no model has makes timm drop the file's classifier, if it has one.
            pretrained_cfg_overlay={"state_dict": state, "num_classes": -1},
        )
    except Exception as error:  # each file format has errors of its own
        reason = " ".join(str(error).split())[:300]
        raise FarmError(f"cannot load {weights.name} into {backbone.architecture}: {reason}") from error
    missing = [name for name, tensor in model.named_parameters() if tensor.flatten()[:1].isnan().any()]
    if missing:
        raise FarmError(
            f"{weights.name} does not fit {backbone.architecture}: it lacks {len(missing)} tensors, "
            f"such as {missing[0]}. Name the architecture that it was saved from."
        )
    return model.eval().requires_grad_(False)


def as_map(model: Any, features: torch.Tensor) -> torch.Tensor:
    """The output of `forward_features`, even tokens, as (images, channels, height, width)."""
    if features.ndim == 3:
        side = math.isqrt(features.shape[1] - getattr(model, "num_prefix_tokens", 0))
        return features[:, -side * side :].unflatten(1, (side, side)).permute(0, 3, 1, 2)
    return features if features.shape[1] == model.num_features else features.permute(0, 3, 1, 2)


def stage_ends(model: nn.Module) -> list[str]:
    """The name of the module that ends each stage."""
    stages = module_stages(model)
    return list({stages[name]: name for name in _feature_taps(model)}.values())


def _feature_taps(model: nn.Module) -> list[str]:
    info: Any = getattr(model, "feature_info", [])
    return [entry["module"] for entry in getattr(info, "info", info)]


def module_stages(model: nn.Module) -> dict[str, int]:
    """Number each module by its stage, from 0 at the input.

    A stage ends where timm would take a feature map: at each change of resolution in a
    convolutional network, and at each block of a transformer. The layers after the last such place
    belong to the top stage.
    """
    ends = _feature_taps(model)
    stages: dict[str, int] = {}
    stage, top, closing, filled = 0, 0, None, False
    for name, module in model.named_modules():
        if closing and not name.startswith(f"{closing}."):
            stage, closing, filled = stage + filled, None, False
        if name in ends[:-1]:
            closing = name
        stages[name] = stage
        if next(module.parameters(recurse=False), None) is not None:
            filled, top = True, stage
        if ends and name == ends[-1] and not filled and next(module.parameters(), None) is None:
            stage = stages[name] = top  # the last stage only pools, as in VGG
    return {name: min(stage, top) for name, stage in stages.items()}
