"""A spec's data as samples that are ready to split and to train on."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from farm.cache import Cache, digest
from farm.data.decode import Decoding
from farm.data.decoded import Decoded
from farm.data.listing import Entry, counted, some, tally
from farm.data.preprocess import Preparation, prepare
from farm.data.selection import positive_class
from farm.data.survey import Survey, survey
from farm.data.threads import in_threads
from farm.errors import FarmError, SettingError
from farm.progress import Progress
from farm.spec.data import DataSpec, SplitSpec

GIVEN = "given_split"
_OWN_COLUMNS = ("sample_id", "path", "label", "group", "fold", "patient", GIVEN, "box")


@dataclass(frozen=True, eq=False)
class Dataset:
    """`samples` has `sample_id`, `path`, `label` and `group`.

    Where the data has them, `patient`, `given_split`, `box` and the layout's other columns follow.
    """

    samples: pa.Table
    classes: tuple[str, ...]
    positive: str | None
    fingerprint: str
    grouping: str
    notes: tuple[str, ...]
    root: Path  # what `path` is relative to
    images: Decoded

    @property
    def decoding(self) -> Decoding:
        return self.images.decoding

    @property
    def channels(self) -> int:
        return int(self.images.index["channels"].max())

    def pixels(self, preparation: Preparation, cache: Cache) -> Path:
        """A cached .npy of uint8 with shape (samples, size, size, channels)."""
        name = f"pixels/{digest(self.images.digest, preparation.digest)}.npy"
        if found := cache.find(name):
            return found
        channels = self.channels
        shape = (len(self.images), preparation.size, preparation.size, channels)
        cache.make_room(int(np.prod(shape)))
        with cache.writing(name) as draft, draft.open("wb") as file:
            # Written in order and not through a map, so a full disk is an error and not a crash.
            np.lib.format.write_array_header_1_0(
                file, {"descr": "|u1", "fortran_order": False, "shape": shape}
            )
            for image in in_threads(
                lambda i: prepare(self.images[i], preparation, channels), range(shape[0])
            ):
                file.write(image.tobytes())
        return cache.root / name


def load_dataset(data: DataSpec, split: SplitSpec, cache: Cache, progress: Progress) -> Dataset:
    return dataset_of(survey(data, split, cache, progress, strict=not data.skip_unreadable), data)


def dataset_of(found: Survey, data: DataSpec) -> Dataset:
    if found.images.outliers():
        raise SettingError(("data", "levels"), describe_depth(found)[0])
    kept = np.delete(np.arange(len(found.entries)), found.leaked())
    entries = [found.entries[number] for number in kept.tolist()]
    classes = tuple(sorted({entry.label for entry in entries}))
    if lost := sorted({entry.label for entry in found.entries} - set(classes)):
        raise FarmError(
            f"No image of class {lost[0]!r} is left once patients and copies that cross the given split are "
            "dropped. Let farm split the data: split.given: false, and no split.by."
        )
    positive, assumed = positive_class(classes, data, found.listing.positive)
    images = found.images.take(kept)
    names = found.group_names()
    parts = [entry.part for entry in entries if entry.part]
    return Dataset(
        samples=samples_table(entries, [names[number] for number in kept.tolist()], {}),
        classes=classes,
        positive=positive,
        fingerprint=digest(
            images.digest, [(entry.path, entry.label, entry.patient) for entry in entries], *parts
        ),
        grouping=grouping(entries),
        notes=(*found.listing.notes, describe(entries), *findings(found), *assumed),
        root=found.listing.root,
        images=images,
    )


def samples_table(
    entries: Sequence[Entry], groups: Sequence[str], more: Mapping[str, np.ndarray]
) -> pa.Table:
    columns: dict[str, Sequence[object] | np.ndarray] = {
        "sample_id": range(len(entries)),
        "path": [entry.path for entry in entries],
        "label": [entry.label for entry in entries],
        "group": groups,
    }
    optional: dict[str, Sequence[object]] = {
        "patient": [entry.patient for entry in entries],
        GIVEN: [entry.part for entry in entries],
        "box": [entry.box for entry in entries],
    }
    columns |= {name: values for name, values in optional.items() if any(values)} | dict(more)
    for name in entries[0].columns:
        free = name
        # SQL ignores case, so `Fold` would clash too.
        while free.casefold() in {*_OWN_COLUMNS, *map(str.casefold, columns)}:
            free = f"table_{free}"
        columns[free] = [entry.columns[name] for entry in entries]
    return pa.table(columns)


def grouping(entries: Sequence[Entry]) -> str:
    unknown = sum(entry.patient is None for entry in entries)
    if unknown == len(entries):
        return "copies grouped; patients unknown"
    return "patients and copies grouped" + (
        f"; patients unknown for {counted(unknown, 'images')}" * bool(unknown)
    )


def describe(entries: Sequence[Entry]) -> str:
    """`780 images: benign 437, malignant 210, normal 133.`"""
    patients = {entry.patient for entry in entries} - {None}
    whose = f" of {counted(len(patients), 'patients')}" if patients else ""
    return f"{counted(len(entries), 'images')}{whose}: {tally(Counter(entry.label for entry in entries))}."


def findings(found: Survey) -> list[str]:
    """What a user should know before trusting a score, a line each."""
    entries = found.entries
    skipped = [counted(size, kind) for kind, size in sorted(Counter(found.listing.skipped.values()).items())]
    lines = [f"Skipped {', '.join(skipped)}."] if skipped else []
    if found.unreadable:
        lines.append(
            f"Skipped {counted(len(found.unreadable), 'images')} that cannot be read: "
            f"{some(found.unreadable)}."
        )
    if copies := found.copy_groups():
        lines.append(
            f"Found {counted(len(copies), 'groups of copies')} ({sum(map(len, copies)):,} images). "
            "Each stays on one side of every split."
        )
    if conflicts := list(filter(found.is_conflict, copies)):
        examples = [
            " = ".join({entries[i].label: entries[i].path for i in group}.values()) for group in conflicts
        ]
        lines.append(f"Copies have different labels in {counted(len(conflicts), 'groups')} (see farm audit):")
        lines += [f"  {example}" for example in examples[:10]] + ["  ..."] * (len(examples) > 10)
    if leaked := found.leaked():
        sides = sorted(Counter(entries[number].part or "" for number in leaked).items())
        losses = [f"{counted(size, 'images')} from {side}" for side, size in sides]
        lines.append(
            f"Patients or copies cross the given split in {counted(len(found.crossings()), 'groups')}, so "
            f"these are dropped: {some(losses, 10)}."
        )
    return lines + describe_depth(found)


def describe_depth(found: Survey) -> list[str]:
    if not len(found.images.deep):
        return []
    if far := found.images.outliers():
        paths = some(found.entries[number].path for number in far.images)
        return [
            f"Extreme values in {paths} would leave the 16-bit images few grey levels. "
            f"Set data.levels: {list(far.levels)} to clip them, or a wider range to keep them."
        ]
    levels = found.images.decoding
    return [f"16-bit images are all scaled alike: {levels.black} is black and {levels.white} is white."]
