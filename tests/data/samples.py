"""Generated images and data sets for the tests of the data layer."""

from pathlib import Path

import cv2
import numpy as np
import pydicom
from PIL import Image
from pydicom.uid import ExplicitVRLittleEndian, SecondaryCaptureImageStorage, generate_uid

from farm.cache import Cache
from farm.data.dataset import load_dataset
from farm.progress import Progress
from farm.spec.data import DataSpec, SplitSpec


def texture(seed, side=24):
    """Grey, with detail at several scales, and unlike that of any other seed."""
    random = np.random.default_rng(seed)
    layers = (random.standard_normal((round(side / scale) + 2,) * 2) for scale in (2, 5, 12, 30))
    field = sum(cv2.resize(layer, (side, side), interpolation=cv2.INTER_CUBIC) for layer in layers)
    return (128 + 24 * field).clip(0, 255).astype(np.uint8)


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)
    return path


def write_images(root, paths, side=24):
    for seed, path in enumerate(paths):
        save(root / path, texture(seed, side))
    return root


def write_classes(root, **sizes):
    return write_images(root, [f"{label}/{n}.png" for label, size in sizes.items() for n in range(size)])


def save_dicom(path, pixels, mode="MONOCHROME2", bits=None, **elements):
    header = pydicom.Dataset()
    header.SOPClassUID, header.SOPInstanceUID = SecondaryCaptureImageStorage, generate_uid()
    header.set_pixel_data(pixels, mode, bits or pixels.itemsize * 8)
    header.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    for name, value in elements.items():
        setattr(header, name, value)
    path.parent.mkdir(parents=True, exist_ok=True)
    header.save_as(path, enforce_file_format=True)
    return path


def mammogram(seed, side=256):
    """A half ellipse of tissue on black, with a bright label in the far corner."""
    y, x = np.mgrid[:side, :side] / side
    film = np.where((x / 0.55) ** 2 + ((y - 0.5) / 0.4) ** 2 < 1, texture(seed, side) // 2 + 70, 0).astype(
        np.uint8
    )
    film[side // 16 : side // 7, side * 3 // 4 : side * 15 // 16] = 255
    return film


def load(path: Path | None, split=None, **settings):
    return load_dataset(
        DataSpec(path=path, **settings), SplitSpec(**split or {}), Cache.default(), Progress()
    )


def column(dataset, name):
    """The column by each sample's path."""
    return dict(zip(dataset.samples["path"].to_pylist(), dataset.samples[name].to_pylist(), strict=True))
