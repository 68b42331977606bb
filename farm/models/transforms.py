"""Augmenting and normalising whole batches on the device, with a separate draw for each image."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import cv2
import torch
from torch.nn import functional

from farm.models.catalog import Backbone

ELASTIC_KNOTS = 5  # displacements are drawn on a grid this coarse, which keeps them smooth


@dataclass(frozen=True)
class Augmentation:
    """The strengths of `farm.spec.augmentations.TRANSFORMS`."""

    rotate: float = 0
    hflip: bool = False
    vflip: bool = False
    shift: float = 0
    zoom: float = 0
    shear: float = 0
    elastic: float = 0
    blur: float = 0
    sharpen: float = 0
    contrast: float = 0
    brightness: float = 0
    noise: float = 0

    @classmethod
    def of(cls, parameters: Mapping[str, Any]) -> Augmentation:
        return cls(
            **{field.name: parameters[field.name] for field in fields(cls) if field.name in parameters}
        )

    def __call__(self, images: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
        """Transform (images, channels, size, size), with values from 0 to 1."""

        def uniform(low: float, high: float) -> torch.Tensor:
            return torch.empty(len(images), 1, 1, 1, device=images.device).uniform_(
                low, high, generator=generator
            )

        def normal(*shape: int) -> torch.Tensor:
            return torch.randn(len(images), *shape, device=images.device, generator=generator)

        # By axis of the sampling grid, whether each image is flipped.
        flips = {axis: uniform(0, 1) < 0.5 for axis, wanted in enumerate((self.hflip, self.vflip)) if wanted}
        if self.rotate or self.shift or self.zoom or self.shear or self.elastic:
            # Sampling coordinates run from -1 to 1, so a share of the side counts twice.
            spans = (math.radians(self.rotate), math.radians(self.shear), self.zoom, *[2 * self.shift] * 2)
            grid = _affine_grid(images.shape[-1], *(uniform(-span, span) for span in spans))
            if self.elastic:
                knots = normal(2, ELASTIC_KNOTS, ELASTIC_KNOTS) * (2 * self.elastic)
                grid += _smooth_field(knots, images.shape[-1])
            for axis, flipped in flips.items():
                grid[:, axis] *= 1 - 2.0 * flipped[:, 0]
            images = resample(images, grid)
        else:
            for axis, flipped in flips.items():
                images = torch.where(flipped, images.flip(3 - axis), images)
        if self.blur:
            images = _gaussian(images, uniform(1e-3, self.blur), self.blur)
        if self.sharpen:
            images = images + uniform(0, self.sharpen) * (images - _gaussian(images, uniform(1, 1), 1))
        if self.contrast:
            mean = images.mean((1, 2, 3), keepdim=True)
            images = torch.lerp(mean, images, uniform(1 - self.contrast, 1 + self.contrast))
        if self.brightness:
            images = images * uniform(1 - self.brightness, 1 + self.brightness)
        if self.noise:
            images = torch.addcmul(images, uniform(0, self.noise), normal(*images.shape[1:]))
        return (
            images.clamp(0, 1) if self.sharpen or self.contrast or self.brightness or self.noise else images
        )


def to_float(pixels: torch.Tensor) -> torch.Tensor:
    """uint8 (images, size, size, channels) to (images, channels, size, size), from 0 to 1."""
    return pixels.permute(0, 3, 1, 2).float().div_(255)


class Normalization:
    """Scales grey or colour images into the three channels-last channels that a backbone takes."""

    def __init__(self, kind: str, backbone: Backbone | None, device: torch.device) -> None:
        constants: dict[str, Any] = {"symmetric": ((0.5,) * 3,) * 2, "none": ((0.0,) * 3, (1 / 255,) * 3)}
        if backbone:
            constants["backbone"] = backbone.mean, backbone.std
        mean, std = torch.tensor(constants.get(kind, ((0.0,) * 3, (1.0,) * 3)), device=device)[
            ..., None, None
        ]
        self.scale, self.offset, self.per_image = 1 / std, -mean / std, kind == "image"

    def __call__(self, images: torch.Tensor) -> torch.Tensor:
        if self.per_image:
            std, mean = torch.std_mean(images, (1, 2, 3), keepdim=True)
            images = (images - mean) / std.clamp_min(1 / 255)
        return torch.addcmul(self.offset, images, self.scale).contiguous(memory_format=torch.channels_last)


def resample(images: torch.Tensor, grid: torch.Tensor) -> torch.Tensor:
    """Read images bilinearly at the places of an `_affine_grid`, mirrored beyond their edges."""
    if images.is_cuda:
        return functional.grid_sample(
            images, grid.permute(0, 2, 3, 1), padding_mode="reflection", align_corners=False
        )
    # On a CPU, OpenCV does the same up to three times as fast.
    half = images.shape[-1] / 2
    sources = images.permute(0, 2, 3, 1).contiguous()
    places, results = grid.mul(half).add_(half - 0.5), sources.new_empty(sources.shape)
    for source, (x, y), result in zip(sources.numpy(), places.numpy(), results.numpy(), strict=True):
        cv2.remap(source, x, y, cv2.INTER_LINEAR, result, cv2.BORDER_REFLECT)
    return results.permute(0, 3, 1, 2)


def _affine_grid(
    size: int,
    angle: torch.Tensor,
    shear: torch.Tensor,
    zoom: torch.Tensor,
    right: torch.Tensor,
    down: torch.Tensor,
) -> torch.Tensor:
    """Where each pixel is read from, as (images, 2, size, size)."""
    centres = (torch.arange(size, device=angle.device) * 2 + 1) / size - 1
    x, y = (centres - right) / (1 + zoom), (centres[:, None] - down) / (1 + zoom)
    cos, sin, slant = angle.cos(), angle.sin(), shear.tan()
    return torch.cat([cos, sin], 1) * x + torch.cat([cos * slant - sin, sin * slant + cos], 1) * y


def _smooth_field(knots: torch.Tensor, size: int) -> torch.Tensor:
    """Bicubic upsampling, done as two matrix products because it is separable."""
    identity = torch.eye(ELASTIC_KNOTS, device=knots.device)[None, None]
    basis = functional.interpolate(identity, (size, ELASTIC_KNOTS), mode="bicubic", align_corners=True)[0, 0]
    return basis @ knots @ basis.T


def _gaussian(images: torch.Tensor, sigma: torch.Tensor, largest: float) -> torch.Tensor:
    """Blur each image by its own `sigma`, treating images as the groups of one convolution."""
    count, channels, size, _ = images.shape
    radius = min(math.ceil(2.5 * largest), size - 1)
    offsets = torch.arange(-radius, radius + 1, device=images.device)
    kernels = (-0.5 * (offsets / sigma) ** 2).softmax(-1).repeat_interleave(channels, 0)
    planes = functional.pad(images.reshape(1, -1, size, size), (radius,) * 4, mode="reflect")
    for kernel in (kernels, kernels.transpose(2, 3)):
        planes = functional.conv2d(planes, kernel, groups=count * channels)
    return planes.reshape(images.shape)
