"""Synthetic ultrasound-like images, for trying farm with no data. They show no patient."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from farm.cache import Cache, digest
from farm.data.layouts import folders
from farm.data.listing import Listing, Request
from farm.data.threads import in_threads
from farm.progress import Progress

CLASSES = ("benign", "malignant", "normal")
_VERSION = 1
_SIDE = 160


def read(request: Request) -> Listing:
    found = folders.read(request)
    note = "These images are synthetic phantoms. Scores on them say nothing about real ultrasound."
    return Listing(found.root, found.entries, found.skipped, (note,))


def cached_phantoms(count: int, seed: int, cache: Cache, progress: Progress) -> Path:
    name = f"phantoms/{digest(_VERSION, count, seed)}"
    if cache.find(name) is None:
        with progress.stage("Generating phantoms"), cache.writing_folder(name) as folder:
            write_phantoms(folder, count, seed)
    return cache.root / name


def write_phantoms(folder: Path, count: int, seed: int = 0) -> None:
    """Write `count` images in the `folders` layout, each with its lesion's mask beside it."""

    def write(number: int) -> None:
        label = CLASSES[number % len(CLASSES)]
        image, mask = phantom(label, np.random.default_rng([seed, number]))
        (folder / label).mkdir(parents=True, exist_ok=True)
        for suffix, pixels in (("", image), ("_mask", mask)):
            Image.fromarray(pixels).save(
                folder / label / f"phantom_{number:05}{suffix}.png", compress_level=1
            )

    list(in_threads(write, range(count)))


def phantom(label: str, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """An image and its mask, both uint8. The classes' traits overlap, so no model can be perfect."""
    y, x = np.mgrid[:_SIDE, :_SIDE].astype(np.float32) / _SIDE
    layers = _noise(random, 22, 2.5) * 0.3 + _noise(random, 9, 6) * 0.2
    echo = np.exp(layers + 0.7 * np.exp(-((y / 0.05) ** 2)) - random.uniform(0.6, 1.4) * y)
    lesion = np.zeros_like(echo)
    if label != "normal":
        suspicion = float(np.clip(random.normal(0.75 if label == "malignant" else 0.2, 0.18), 0, 1))
        lesion = _outline(x, y, suspicion, random)
        # Suspicious lesions fade into the tissue and cast a shadow. Harmless ones brighten what lies behind.
        soft = cv2.GaussianBlur(lesion, (0, 0), 0.6 + 2 * suspicion)
        behind = cv2.GaussianBlur(np.cumsum(lesion, axis=0) / lesion.sum(axis=0).max(), (0, 0), 2.5)
        echo *= np.exp((0.55 - 1.3 * suspicion) * behind * (1 - soft))
        echo *= 1 - soft * random.uniform(0.6, 0.92)
    speckle = np.hypot(_noise(random, 1.1, 0.5), _noise(random, 1.1, 0.5)) / np.sqrt(2)
    image = random.uniform(125, 165) * (echo * (0.3 + 0.7 * speckle)) ** 0.8
    return image.clip(0, 255).astype(np.uint8), (lesion * 255).astype(np.uint8)


def _outline(x: np.ndarray, y: np.ndarray, suspicion: float, random: np.random.Generator) -> np.ndarray:
    """A wide, smooth oval that grows taller and more ragged with `suspicion`."""
    radius, flatness = random.uniform(0.11, 0.2), 1.3 - 0.38 * suspicion
    across = (x - random.uniform(0.28, 0.72)) / (radius * flatness)
    down = (y - random.uniform(0.3, 0.55)) / (radius / flatness)
    angle = np.arctan2(down, across)
    lobes = sum(
        random.normal(0, 0.015 + 0.085 * suspicion) * np.cos(order * angle + random.uniform(0, 2 * np.pi))
        for order in range(3, 11)
    )
    return (np.hypot(across, down) < np.maximum(1 + lobes, 0.3)).astype(np.float32)


def _noise(random: np.random.Generator, across: float, down: float) -> np.ndarray:
    """A smooth random field with unit variance."""
    field = cv2.GaussianBlur(random.standard_normal((_SIDE, _SIDE), np.float32), (0, 0), across, sigmaY=down)
    return (field - field.mean()) / field.std()
