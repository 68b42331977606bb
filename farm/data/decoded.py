"""A data set's images, decoded once into one file in the cache."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import SupportsInt

import numpy as np
import xxhash

from farm.cache import Cache, digest
from farm.data.decode import Decoding, read_picture
from farm.data.listing import Entry
from farm.data.picture import Picture, UnreadableImage
from farm.data.processes import in_processes
from farm.progress import Progress

_VERSION = 2
_CRUSHED = 8  # a scale this many times too wide leaves 32 grey levels at most
_ROW = np.dtype(
    [
        ("offset", "i8"),
        ("rows", "i4"),  # 0 if the file is unreadable
        ("columns", "i4"),
        ("channels", "i1"),
        ("kind", "U1"),  # NumPy's letter for the type
        ("inverted", "?"),
        ("low", "i4"),  # the range of values, where they have more than 8 bits
        ("high", "i4"),
        ("usual_low", "i4"),  # the same, without the darkest and the brightest hundredth
        ("usual_high", "i4"),
        ("width", "i4"),  # before shrinking
        ("height", "i4"),
        ("mode", "S16"),
        ("hash", "u8"),
    ]
)


@dataclass(frozen=True)
class Outliers:
    images: list[int]
    levels: tuple[int, int]  # black and white for the others


@dataclass(frozen=True, eq=False)
class Decoded:
    """`decoded[i]` is what `decode` gives for image i."""

    file: Path
    index: np.ndarray
    max_side: int
    levels: tuple[int, int] | None = None  # black and white, in place of those that the images span

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, number: int) -> np.ndarray:
        offset, rows, columns, channels, kind, inverted = self.index[number].item()[:6]
        shape = (rows, columns) if channels == 1 else (rows, columns, channels)
        # Reading, unlike mapping, leaves no pages charged to this process.
        with self.file.open("rb", buffering=0) as file:
            file.seek(offset)
            pixels = np.empty(shape, kind)
            file.readinto(pixels.data)
        return self.decoding.to_bytes(pixels, inverted)

    def take(self, numbers: np.ndarray | Sequence[int]) -> Decoded:
        return replace(self, index=self.index[numbers])

    @cached_property
    def decoding(self) -> Decoding:
        deep = self.index[self.deep]
        if self.levels or not len(deep):
            return Decoding(self.max_side, *self.levels or ())
        return self._spanning(deep["low"].min(), deep["high"].max())

    @cached_property
    def deep(self) -> np.ndarray:
        """The images that have more than 8 bits."""
        return np.flatnonzero(self.index["kind"] != "B")

    def outliers(self) -> Outliers | None:
        """The images whose extreme values, such as a hot pixel's, would leave the rest few grey levels."""
        deep = self.index[self.deep]
        if self.levels or not len(deep):
            return None
        low = np.quantile(deep["usual_low"], 0.1, method="nearest")
        high = np.quantile(deep["usual_high"], 0.9, method="nearest")
        usual = self._spanning(low, high)
        scales = map(self._spanning, deep["low"], deep["high"], strict=True)
        far = np.array([own.white - own.black >= _CRUSHED * (usual.white - usual.black) for own in scales])
        if not far.any():
            return None
        rest = self._spanning(deep["low"][~far].min(initial=low), deep["high"][~far].max(initial=high))
        return Outliers(self.deep[far].tolist(), (rest.black, rest.white))

    def _spanning(self, low: SupportsInt, high: SupportsInt) -> Decoding:
        return Decoding.spanning(int(low), int(high), self.max_side)

    @cached_property
    def digest(self) -> str:
        """Changes with any pixel, and not with where the files lie."""
        hashes = xxhash.xxh3_128_hexdigest(self.index["hash"].tobytes())
        return digest(hashes, self.decoding.black, self.decoding.white)


@dataclass(frozen=True)
class DecodedFiles:
    images: Decoded
    patients: dict[int, str]  # from DICOM headers
    problems: dict[int, str]


def decode_all(
    root: Path, entries: Sequence[Entry], max_side: int, cache: Cache, progress: Progress
) -> DecodedFiles:
    key = digest(_VERSION, max_side, _stamp(root, entries))
    while True:
        found = _cached(f"decoded/{key}", root, entries, max_side, cache, progress)
        # A file can become readable without changing: a share comes back, or a decoder is installed.
        mended = [n for n in found.problems if isinstance(_read(root, entries[n], max_side), Picture)]
        if not mended:
            return found
        key = digest(key, mended)


def _cached(
    name: str, root: Path, entries: Sequence[Entry], max_side: int, cache: Cache, progress: Progress
) -> DecodedFiles:
    file, index = cache.find(f"{name}.bin"), cache.find(f"{name}.npz")
    if file is None or index is None:
        with cache.writing(f"{name}.npz") as index, cache.writing(f"{name}.bin") as file:
            _write(root, entries, max_side, file, index, progress)
        file, index = cache.root / f"{name}.bin", cache.root / f"{name}.npz"
    with np.load(index) as saved:
        patients, problems = (
            dict(zip(saved[f"{kind}_rows"].tolist(), saved[kind].tolist(), strict=True))
            for kind in ("patients", "problems")
        )
        return DecodedFiles(Decoded(file, saved["index"], max_side), patients, problems)


def _stamp(root: Path, entries: Sequence[Entry]) -> str:
    """Changes when any file does. The change time also catches an edit that puts the old date back."""
    hashed = xxhash.xxh3_128(os.fsencode(root.resolve()))
    for entry in entries:
        try:
            status = os.stat(f"{root}/{entry.path}")  # noqa: PTH116 (a Path for each file doubles the time)
            state = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        except OSError, ValueError:
            state = "missing"
        hashed.update(f"{entry.path}\0{entry.box}\0{state}\0".encode())
    return hashed.hexdigest()


def _read(root: Path, entry: Entry, max_side: int) -> Picture | str:
    try:
        return read_picture(root / entry.path, max_side, entry.box)
    except UnreadableImage as error:
        return str(error)


def _write(
    root: Path, entries: Sequence[Entry], max_side: int, file: Path, index_file: Path, progress: Progress
) -> None:
    index = np.zeros(len(entries), _ROW)
    texts: dict[str, dict[int, str]] = {"patients": {}, "problems": {}}
    with file.open("wb") as out, progress.stage("Decoding images", len(entries)) as advance:
        for number, picture in enumerate(in_processes(lambda entry: _read(root, entry, max_side), entries)):
            if isinstance(picture, str):
                texts["problems"][number] = picture
            else:
                index[number] = _row(picture, out.tell())
                out.write(picture.pixels.data)
                if picture.patient:
                    texts["patients"][number] = picture.patient
            advance(1)
    arrays: dict[str, np.ndarray] = {"index": index}
    for kind, found in texts.items():
        arrays |= {f"{kind}_rows": np.array(list(found), int), kind: np.array(list(found.values()), str)}
    with index_file.open("wb") as out:
        np.savez(out, allow_pickle=False, **arrays)


def _row(picture: Picture, offset: int) -> tuple[object, ...]:
    pixels = picture.pixels
    stored = (
        *pixels.shape[:2],
        pixels.size // (len(pixels) * pixels.shape[1]),
        pixels.dtype.char,
        picture.inverted,
    )
    levels = (
        [0] * 4 if pixels.dtype == np.uint8 else np.quantile(pixels, [0, 1, 0.01, 0.99], method="nearest")
    )
    hashed = xxhash.xxh3_64(repr(stored).encode())
    hashed.update(pixels.data)
    return (offset, *stored, *levels, picture.width, picture.height, picture.mode, hashed.intdigest())
