import dataclasses

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter
from torch.nn.functional import grid_sample

from farm.models.catalog import Backbone
from farm.models.transforms import Augmentation, Normalization, _gaussian, resample
from farm.models.vanilla import drop
from farm.spec.augmentations import TRANSFORMS


def augment(images, seed=0, **strengths):
    return Augmentation(**strengths)(images, torch.Generator().manual_seed(seed))


def dot_positions(**strengths):
    """Where a dot that lies 16 pixels right of the centre lands, as complex numbers."""
    images = torch.zeros(300, 1, 64, 64)
    images[..., 31:33, 47:49] = 1
    moved, axis = augment(images, **strengths)[:, 0].numpy(), np.arange(64) - 31.5
    return (moved.sum(1) @ axis + 1j * moved.sum(2) @ axis) / moved.sum((1, 2))


def test_the_table_lists_every_transform():
    assert list(TRANSFORMS) == [field.name for field in dataclasses.fields(Augmentation)]


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("name", TRANSFORMS)
def test_each_image_of_a_batch_gets_its_own_seeded_draw(name, channels):
    images = torch.rand(1, channels, 24, 24, generator=torch.Generator().manual_seed(0)).repeat(16, 1, 1, 1)
    strength = {name: True if TRANSFORMS[name].kind is bool else TRANSFORMS[name].high / 4}
    changed = augment(images, **strength)
    assert changed.shape == images.shape and 0 <= changed.min() <= changed.max() <= 1
    assert len(changed.flatten(1).unique(dim=0)) == (2 if "flip" in name else 16)
    assert torch.equal(changed, augment(images, **strength))
    assert not torch.equal(changed, augment(images, seed=1, **strength))


def test_strengths_are_in_the_units_that_the_table_states():
    turned = dot_positions(rotate=30)
    assert np.abs(np.angle(turned, deg=True)).max() == pytest.approx(30, abs=1)
    np.testing.assert_allclose(np.abs(turned), 16, atol=0.3)
    assert np.abs((dot_positions(shift=0.1) - 16).real).max() == pytest.approx(6.4, abs=0.2)
    zoomed = np.abs(dot_positions(zoom=0.25))
    assert (zoomed.min(), zoomed.max()) == pytest.approx((12, 20), abs=0.3)


def test_blur_matches_scipy():
    images = torch.rand(2, 3, 20, 20, generator=torch.Generator().manual_seed(0))
    blurred = _gaussian(images, torch.tensor([0.5, 2.0]).view(2, 1, 1, 1), 2.0)
    for image, result, sigma in zip(images, blurred, (0.5, 2.0), strict=True):
        expected = gaussian_filter(image, sigma, mode="mirror", radius=5, axes=(1, 2))
        np.testing.assert_allclose(result, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "expected"), [("unit", [0.75] * 3), ("symmetric", [0.5] * 3), ("backbone", [1.5, 1, 0.25])]
)
def test_grey_becomes_three_normalised_channels(kind, expected):
    backbone = Backbone("any", 8, (0, 0.25, 0.5), (0.5, 0.5, 1), 1, False, None, None)
    scaled = Normalization(kind, backbone, torch.device("cpu"))(torch.full((1, 1, 8, 8), 0.75))
    assert scaled[0, :, 0, 0].tolist() == expected


@pytest.mark.parametrize("channels", [1, 3])
def test_a_cpu_resamples_as_a_gpu_does(channels):
    generator = torch.Generator().manual_seed(0)
    images = torch.rand(4, channels, 21, 21, generator=generator)
    grid = torch.randn(4, 2, 21, 21, generator=generator) * 2  # far beyond the edges
    expected = grid_sample(images, grid.permute(0, 2, 3, 1), padding_mode="reflection", align_corners=False)
    np.testing.assert_allclose(resample(images, grid), expected, atol=1e-4)


@pytest.mark.parametrize("flips", [{"hflip": True}, {"vflip": True}, {"hflip": True, "vflip": True}])
def test_a_flip_is_the_same_within_a_warp(flips):
    images = torch.rand(16, 3, 12, 12, generator=torch.Generator().manual_seed(0))
    np.testing.assert_allclose(augment(images, rotate=1e-6, **flips), augment(images, **flips), atol=1e-4)


@pytest.mark.parametrize("share", [0.2, 0.5])
def test_dropout_drops_its_share_everywhere_and_keeps_the_mean(share):
    torch.manual_seed(0)
    dropped = drop(torch.ones(999, 4, 7, 7), share)
    np.testing.assert_allclose((dropped == 0).float().mean((0, 2, 3)), share, atol=0.01)
    assert dropped.unique().tolist() == pytest.approx([0, 1 / (1 - share)])
