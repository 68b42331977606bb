"""MedMNIST (Yang et al. 2023): one .npz file, which farm unpacks into its cache as images."""

import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from farm.cache import digest
from farm.data.layouts import folders
from farm.data.listing import TEST, TRAIN, VALIDATION, Listing, Request, some, walk
from farm.errors import FarmError

# The names of the labels 0 and 1, and the positive one. Other sets keep their numbers.
_TWO_CLASSES = {
    "breastmnist": (("malignant", "normal_benign"), "malignant"),
    "pneumoniamnist": (("normal", "pneumonia"), "pneumonia"),
}


def read(request: Request) -> Listing:
    file = _find(request.root)
    names, positive = next((row for key, row in _TWO_CLASSES.items() if key in file.name.lower()), ((), None))
    status = file.stat()
    name = f"medmnist/{digest(str(file.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns)}"
    if request.cache.find(name) is None:
        with request.progress.stage(f"Unpacking {file.name}"), request.cache.writing_folder(name) as folder:
            try:
                _unpack(file, folder, names)
            except (zipfile.BadZipFile, KeyError, ValueError, EOFError) as error:
                raise FarmError(
                    f"{file} is not a whole MedMNIST file, with train_images, train_labels and the like for "
                    f"val and test: {error}. Download it again."
                ) from error
    listing = folders.read(replace(request, root=request.cache.root / name))
    unnamed = f"{file.name} is not a name that farm knows, so its classes keep their numbers."
    return replace(listing, positive=positive, notes=() if names else (unnamed,))


def _find(path: Path) -> Path:
    files = (
        [path] if path.is_file() else [path / file for file in walk(path) if file.lower().endswith(".npz")]
    )
    if len(files) != 1:
        holds = some(file.name for file in files) or "no .npz file"
        raise FarmError(f"{path} holds {holds}. Give the path of one MedMNIST file, such as breastmnist.npz.")
    return files[0]


def _unpack(file: Path, folder: Path, names: tuple[str, ...]) -> None:
    with zipfile.ZipFile(file) as archive:
        for part in (TRAIN, VALIDATION, TEST):
            with archive.open(f"{part}_labels.npy") as member:
                labels = np.lib.format.read_array(member)
            if labels.size != len(labels):
                raise FarmError(
                    f"{file.name} is multi-label, with {labels.shape[1]} labels an image, which is not "
                    "supported. Choose a set with one class an image."
                )
            images = _stream(archive, f"{part}_images.npy")
            for number, (label, image) in enumerate(zip(labels.ravel().tolist(), images, strict=True)):
                place = folder / part / dict(enumerate(names)).get(label, f"{label:g}")
                place.mkdir(parents=True, exist_ok=True)
                Image.fromarray(image).save(place / f"{number:06}.png", compress_level=0)


def _stream(archive: zipfile.ZipFile, name: str) -> Iterator[np.ndarray]:
    """One image at a time, since the 224-pixel sets do not fit in memory."""
    with archive.open(name) as member:
        np.lib.format.read_magic(member)
        shape, by_columns, kind = np.lib.format.read_array_header_1_0(member)
        if len(shape) < 3 or shape[3:] not in ((), (1,), (3,)):
            raise FarmError(
                f"{archive.filename} has items of shape {shape[1:]}. Multi-frame volumes are not supported; "
                "choose a two-dimensional set."
            )
        if kind != np.uint8 or by_columns:
            raise ValueError(f"{name} is not uint8 in C order")
        for _ in range(shape[0]):
            image = np.frombuffer(member.read(int(np.prod(shape[1:]))), kind).reshape(shape[1:])
            yield image[..., 0] if shape[3:] == (1,) else image
