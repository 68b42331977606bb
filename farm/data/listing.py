"""What a layout is asked and what it answers, before any image is opened."""

import fnmatch
import os
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from farm.cache import Cache
from farm.errors import FarmError
from farm.progress import Progress
from farm.spec.data import DataSpec

Box = tuple[int, int, int, int]  # left, top, right, bottom

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".pgm", ".ppm", ".webp", ".dcm", ".dicom")
TRAIN, VALIDATION, TEST = "train", "val", "test"
MASKS, EXCLUDED = "masks", "images that data.exclude names"
_PARTS = {
    **dict.fromkeys(["train", "training"], TRAIN),
    **dict.fromkeys(["val", "valid", "validation", "dev"], VALIDATION),
    **dict.fromkeys(["test", "testing"], TEST),
}
_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "dicomdir", "@eadir"}


@dataclass(slots=True)
class Entry:
    """One labelled image."""

    path: str  # POSIX, relative to the listing's root
    label: str
    patient: str | None = None
    part: str | None = None  # its side of a split that comes with the data
    box: Box | None = None  # the sample is this region of the file
    columns: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class Listing:
    root: Path
    entries: list[Entry]
    skipped: Mapping[str, str] = field(default_factory=dict)  # path: a plural noun, such as "masks"
    notes: tuple[str, ...] = ()
    positive: str | None = None
    patients_guessed: bool = False  # then DICOM files' own ids tie images together too


@dataclass(frozen=True)
class Request:
    root: Path
    data: DataSpec
    cache: Cache
    progress: Progress


def part_named(word: str) -> str | None:
    """The side of a split that a folder or a cell names: `Training`, `valid`, `test_set`."""
    return _PARTS.get(re.sub(r"[_\- ]*(data|images?|imgs?)?[_\- ]*(set)?$", "", word.casefold()))


def parts_named(folders: Iterable[str]) -> dict[str, str]:
    """The side of a split for each folder that names one.

    A longer name, such as `ISIC_Test_Input`, counts only where training and another side are both named.
    """
    sure, likely = {}, {}
    for name in set(folders):
        sides = {_PARTS[word] for word in re.findall(r"[a-z]+", name.casefold()) if word in _PARTS}
        if part := part_named(name):
            sure[name] = part
        elif len(sides) == 1:
            likely[name] = sides.pop()
    return sure | likely if {*sure.values(), *likely.values()} > {TRAIN} else sure


def excluded(paths: Iterable[str], patterns: Sequence[str]) -> dict[str, str]:
    """The paths in which a file or a folder fits a pattern, as `Listing.skipped` holds them."""
    if not patterns:
        return {}
    tidy = [pattern.replace("\\", "/").removeprefix("./").strip("/") for pattern in patterns]
    fits = re.compile("|".join(fnmatch.translate(f"*/{pattern}/*") for pattern in tidy), re.I).match
    return {path: EXCLUDED for path in paths if fits(f"/{path}/")}


def spellings(labels: Iterable[str]) -> dict[str, str]:
    """Map labels that differ only in case, spacing, Unicode form or a full stop to the plainest of them."""

    def key(name: str) -> str:
        return unicodedata.normalize("NFKC", name).casefold().rstrip(".")

    tidy = {label: unicodedata.normalize("NFC", " ".join(label.split())) for label in set(labels)}
    chosen = {key(name): name for name in sorted(tidy.values(), key=lambda n: (n.isascii(), -len(n), n))}
    return {label: chosen[key(name)] for label, name in tidy.items()}


def walk(root: Path) -> list[str]:
    """Every file under `root` but hidden ones and system clutter, as sorted relative POSIX paths."""
    if not root.is_dir():
        raise FarmError(f"{root} is a file. Give the folder that holds the images.")
    files: list[str] = []
    pending: list[tuple[str, frozenset[str]]] = [("", frozenset())]
    while pending:
        prefix, above = pending.pop()
        real = os.path.realpath(root / prefix)
        if real in above:  # a link to one of its own parents
            continue
        try:
            with os.scandir(real) as items:
                for item in items:
                    if item.name.startswith(".") or item.name.lower() in _CLUTTER:
                        continue
                    if item.is_dir():
                        pending.append((f"{prefix}{item.name}/", above | {real}))
                    else:
                        files.append(prefix + item.name)
        except OSError as error:
            raise FarmError(f"Cannot list {root / prefix}: {error.strerror}.") from error
    try:
        "".join(files).encode()
    except UnicodeEncodeError:
        bad = [ascii(path) for path in files if path.encode(errors="replace").decode() != path]
        raise FarmError(f"File names in {root} are not UTF-8: {some(bad)}. Rename them.") from None
    return sorted(files)


def is_image(root: Path, path: str) -> bool:
    """Go by the extension, except for DICOM, which scanners often write with none or a number."""
    if path.lower().endswith(IMAGE_SUFFIXES):
        return True
    file = root / path
    if file.suffix[1:].isalpha() and file.suffix.lower() != ".ima":
        return False
    try:
        with file.open("rb") as opened:
            return opened.read(132)[128:] == b"DICM"
    except OSError:
        return False


def find_images(root: Path) -> tuple[list[str], dict[str, str]]:
    """The images under `root`, and the other files as `Listing.skipped` holds them."""
    images, skipped = [], {}
    for path in walk(root):
        if is_image(root, path):
            images.append(path)
        else:
            skipped[path] = "files of other types"
    if not images:
        holds = f" It holds {some(skipped)}." if skipped else ""
        raise FarmError(f"No PNG, JPEG, TIFF, BMP, PGM or DICOM images in {root}.{holds} Check the path.")
    return images, skipped


def mostly(name: re.Pattern[str], paths: list[str]) -> bool:
    return sum(name.search(path) is not None for path in paths) > len(paths) / 2


def refuse_inside(path: Path, data: Path, cure: str) -> None:
    """farm never writes into the data, which others may share and which it would then read back."""
    if path.resolve().is_relative_to(data.resolve()):
        raise FarmError(f"{path} is inside the data folder, where farm writes nothing. {cure}")


def some(names: Iterable[object], most: int = 3) -> str:
    """`a, b, c and 4 more`."""
    listed = [str(name) for name in names]
    return ", ".join(listed[:most]) + (f" and {len(listed) - most:,} more" if len(listed) > most else "")


def tally(sizes: Mapping[str, int]) -> str:
    """`benign 437, malignant 210`. A name that ends in a digit is quoted, to part it from its count."""
    return some(
        (
            f"{name!r} {size:,}" if name[-1:].isdigit() else f"{name} {size:,}"
            for name, size in sorted(sizes.items())
        ),
        20,
    )


def counted(number: int, plural: str) -> str:
    """`1 group of copies`, `1,200 images`. The first word of `plural` is its noun."""
    noun, space, rest = plural.partition(" ")
    if number == 1:
        noun = noun[:-3] + "y" if noun.endswith("ies") else noun.removesuffix("s")
    return f"{number:,} {noun}{space}{rest}"
