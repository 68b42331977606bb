"""Making layers cheap to run, without changing what they compute."""

import copy
from collections.abc import Container

import torch
from timm.layers import BatchNormAct2d
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

Pair = tuple[str, str]


def foldable_pairs(model: nn.Module, size: int) -> list[Pair]:
    """The (convolution, BatchNorm) pairs that can become one convolution, checked on a probe image."""
    names = {module: name for name, module in model.named_modules()}
    norms = [module for module in names if type(module) in (nn.BatchNorm2d, BatchNormAct2d)]
    if not norms:
        return []
    pairs: list[Pair] = []
    latest: dict[str, torch.Tensor] = {}

    def remember(module: nn.Module, _: object, output: torch.Tensor) -> None:
        latest.clear()
        latest[names[module]] = output

    def pair(module: nn.Module, inputs: tuple[torch.Tensor, ...]) -> None:
        pairs.extend((name, names[module]) for name, output in latest.items() if output is inputs[0])

    hooks = [module.register_forward_hook(remember) for module in names if isinstance(module, nn.Conv2d)]
    hooks += [module.register_forward_pre_hook(pair) for module in norms]
    probe = torch.randn(1, 3, size, size, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        expected = model(probe)
        for hook in hooks:
            hook.remove()
        folded = copy.deepcopy(model)
        _fold(folded, pairs)
        # It differs if a convolution's output is also used elsewhere, or its weights are standardised.
        same = (folded(probe) - expected).norm() <= 1e-3 * expected.norm()
    return pairs if same else []


def compact(model: nn.Module, pairs: list[Pair], frozen: Container[str], dtype: torch.dtype) -> None:
    """Fold BatchNorm away in the `frozen` modules, and cast their weights once instead of at each batch."""
    _fold(model, [pair for pair in pairs if pair[0] in frozen and pair[1] in frozen])
    for name, module in model.named_modules():
        # Subclasses may do arithmetic on their weights, which must stay in full precision.
        if name in frozen and type(module) in (nn.Conv2d, nn.Linear):
            module.to(dtype)


def widen_slow_convolutions(model: nn.Module, frozen: Container[str]) -> None:
    """On a CPU, the bf16 gradient of a strided depthwise convolution is many times slower than fp32's."""
    for name, module in model.named_modules():
        if name not in frozen and type(module) is nn.Conv2d and module.groups > 1 and max(module.stride) > 1:
            module.__class__ = _FullPrecisionConv


class _FullPrecisionConv(nn.Conv2d):
    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        with torch.autocast("cpu", enabled=False):
            return super().forward(maps.float()).to(maps.dtype)


def _fold(model: nn.Module, pairs: list[Pair]) -> None:
    for conv_name, norm_name in pairs:
        conv, norm = model.get_submodule(conv_name), model.get_submodule(norm_name)
        assert isinstance(conv, nn.Conv2d)
        if not isinstance(norm, nn.BatchNorm2d) or norm.running_mean is None or norm.running_var is None:
            continue
        conv.weight, conv.bias = fuse_conv_bn_weights(
            conv.weight, conv.bias, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
        )
        model.set_submodule(norm_name, norm.act if isinstance(norm, BatchNormAct2d) else nn.Identity())
