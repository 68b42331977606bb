"""A trial's images and backbone, ready on the device and kept from one trial to the next."""

import timeit
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch

from farm.models.transforms import Augmentation, Normalization, to_float
from farm.spec.space import chosen
from farm.training.device import autocast, current_device, inference_batch
from farm.training.trial import Trial

FLIPS: dict[str, list[tuple[int, ...]]] = {
    "none": [()],
    "mirror": [(), (3,)],
    "flips": [(), (3,), (2,), (2, 3)],
}
RESIDENT_SHARE = 0.25  # of a GPU's memory, that pixels may take


class Images:
    """Turns rows of prepared pixels into a backbone's input."""

    def __init__(self, trial: Trial, pixels: torch.Tensor) -> None:
        """`pixels` is uint8, of shape (samples, size, size, channels)."""
        self.pixels, self.precision, self.device = pixels, trial.precision, current_device()
        self.augment = Augmentation.of(chosen(trial.config, "augmentation")[1])
        self.flips = FLIPS[str(trial.config["test_views"])]
        self.normalize = Normalization(str(trial.config["normalize"]), trial.backbone, self.device)

    @property
    def on_gpu(self) -> bool:
        return self.device.type == "cuda"

    def batch(self, rows: torch.Tensor, generator: torch.Generator | None = None) -> torch.Tensor:
        """The images of these rows, augmented if there is a generator to draw from."""
        images = to_float(self.pixels.index_select(0, rows.to(self.pixels.device)).to(self.device))
        return self.normalize(self.augment(images, generator) if generator else images)

    @torch.no_grad()
    def through(
        self,
        model: Callable[[torch.Tensor], torch.Tensor],
        rows: np.ndarray,
        generator: torch.Generator | None = None,
    ) -> torch.Tensor:
        """A model's outputs for these rows, in float32, averaged over the trial's test views."""
        batches = torch.tensor(rows, device=self.pixels.device).split(inference_batch(self.pixels.shape[1]))
        return torch.cat([self.over_views(model, self.batch(some, generator)) for some in batches])

    def over_views(self, model: Callable[[torch.Tensor], torch.Tensor], images: torch.Tensor) -> torch.Tensor:
        """The mean output for a batch, of one call of the model for each of `flips`."""
        with autocast(self.precision):
            views = [model(images.flip(axes) if axes else images).float() for axes in self.flips]
        return torch.stack(views).mean(0)

    def latency_ms(self, model: Callable[[torch.Tensor], torch.Tensor]) -> float:
        """The quickest of a few passes of one image."""
        return 1000 * min(
            timeit.repeat(lambda: self.through(model, np.zeros(1, int)).cpu(), number=1, repeat=3)
        )


@lru_cache(maxsize=1)
def resident_pixels(path: Path) -> torch.Tensor:
    # Copy-on-write, because torch has no read-only tensors. Processes still share the pages.
    pixels = torch.from_numpy(np.load(path, mmap_mode="c"))
    device = current_device()
    fits = device.type == "cuda" and pixels.nbytes < RESIDENT_SHARE * torch.cuda.mem_get_info()[0]
    return pixels.to(device) if fits else pixels
