"""Everything that can be learnt from the files, with nothing refused yet. Sweeps and audits start here."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace

import numpy as np

from farm.cache import Cache
from farm.data.copies.search import find_copies
from farm.data.decoded import Decoded, decode_all
from farm.data.groups import firsts_of, join
from farm.data.listing import (
    MASKS,
    TEST,
    TRAIN,
    Entry,
    Listing,
    Request,
    counted,
    excluded,
    part_named,
    refuse_inside,
    some,
    spellings,
)
from farm.data.masks import pair_masks
from farm.data.selection import column_values, select
from farm.data.sheets import is_table
from farm.data.sources import locate
from farm.errors import FarmError, SettingError
from farm.progress import Progress
from farm.spec.data import LAYOUTS, DataSpec, SplitSpec
from farm.spec.leaks import COUNT_MASKS, IGNORE_GROUPS
from farm.spec.parts import find_part


@dataclass(frozen=True, eq=False)
class Survey:
    listing: Listing
    entries: list[Entry]  # those that are selected and readable; the arrays follow them
    images: Decoded
    unreadable: dict[str, str]  # path: reason
    copies: np.ndarray  # the first entry that shows the same scan
    groups: np.ndarray  # the first entry that is tied to it by patients and copies

    def copy_groups(self) -> list[list[int]]:
        return _crowds(self.copies)

    def is_conflict(self, group: list[int]) -> bool:
        return len({self.entries[number].label for number in group}) > 1

    def group_names(self) -> list[str]:
        """Each entry's group, named after the patient or the path of its first member."""
        return [self.entries[first].patient or self.entries[first].path for first in self.groups.tolist()]

    def crossings(self) -> list[list[int]]:
        """The groups that lie on several sides of the given split."""
        if self.entries[0].part is None:
            return []
        return [group for group in _crowds(self.groups) if len({self.entries[i].part for i in group}) > 1]

    def leaked(self) -> list[int]:
        """The entries to drop so that no group crosses the given split.

        The test keeps its images, then the fold with most of the group, and training comes last.
        """
        dropped: list[int] = []
        for group in self.crossings():
            sizes = Counter(self.entries[i].part for i in group)
            kept = max(sizes, key=lambda part: (part == TEST, part != TRAIN, sizes[part]))
            dropped += [i for i in group if self.entries[i].part != kept]
        return dropped


def list_data(data: DataSpec, cache: Cache, progress: Progress) -> Listing:
    root = locate(data, cache, progress)
    refuse_inside(cache.root, root, "Set FARM_CACHE to another folder, or give a narrower data path.")
    try:
        read = find_part(LAYOUTS, data.layout).load()
    except (ImportError, AttributeError, ValueError) as error:
        raise SettingError(("data", "layout"), f"cannot import {data.layout}: {error}.") from error
    listing = read(Request(root, data, cache, progress))
    if unwanted := excluded((entry.path for entry in listing.entries), data.exclude):
        entries = [entry for entry in listing.entries if entry.path not in unwanted]
        listing = replace(listing, entries=entries, skipped={**listing.skipped, **unwanted})
    for pattern in data.exclude:
        if not excluded(listing.skipped, [pattern]):
            raise SettingError(
                ("data", "exclude"), f"{pattern!r} fits no file in {root}. Correct or remove it."
            )
    if tables := list(filter(is_table, listing.skipped)):
        note = f"Passed over {some(tables, 10)}: no labels or patients are taken from there."
        listing = replace(listing, notes=(*listing.notes, note))
    if not listing.entries:
        raise FarmError(f"Layout {data.layout} finds no labelled image in {root}.")
    return listing


def survey(data: DataSpec, split: SplitSpec, cache: Cache, progress: Progress, *, strict: bool) -> Survey:
    """With `strict`, unreadable images are an error, raised before the search for copies."""
    listing = list_data(data, cache, progress)
    if COUNT_MASKS in split.leaks:
        listing = _with_masks(listing)
    entries = _with_parts(select(listing.entries, data), split)
    decoded = decode_all(listing.root, entries, data.max_side, cache, progress)
    unreadable = {entries[number].path: reason for number, reason in decoded.problems.items()}
    if len(unreadable) == len(entries) or (strict and unreadable):
        cure = "Mend or remove them, or set data.skip_unreadable: true."
        lines = [f"  {path}: {reason}" for path, reason in unreadable.items()]
        if len(unreadable) == len(entries):
            cure, lines = (
                "That is all of them. Check data.path.",
                [*lines[:10], *["  ..."][: len(lines) > 10]],
            )
        raise FarmError(
            "\n".join(
                [f"{counted(len(unreadable), 'images')} in {listing.root} cannot be read:", *lines, cure]
            )
        )
    # An anonymiser may give every file one id, which tells nothing.
    named = decoded.patients if len(set(decoded.patients.values())) > 1 and data.patient != "none" else {}
    entries = _with_dicom_ids(entries, named, guessed=listing.patients_guessed)
    readable = [number for number in range(len(entries)) if number not in decoded.problems]
    entries, images = [entries[number] for number in readable], decoded.images.take(readable)
    if data.levels and not len(images.deep):
        raise SettingError(("data", "levels"), "has no effect, as no image has more than 8 bits. Remove it.")
    images = replace(images, levels=data.levels)
    if IGNORE_GROUPS in split.leaks:
        alone = np.arange(len(entries))
        return Survey(
            listing, [replace(entry, patient=None) for entry in entries], images, unreadable, alone, alone
        )
    copies = find_copies(images, cache, progress)
    groups = join(copies, np.arange(len(entries)), firsts_of(entry.patient for entry in entries))
    return Survey(listing, entries, images, unreadable, copies, groups)


def _with_dicom_ids(entries: list[Entry], ids: dict[int, str], *, guessed: bool) -> list[Entry]:
    """An id fills in a missing patient. Beside one that is guessed from a folder, each ties images together.

    A folder may be one visit of a patient, and an anonymiser may give each file an id of its own.
    """
    if not ids:
        return entries
    patients = [entry.patient or ids.get(number) for number, entry in enumerate(entries)]
    if guessed:
        numbers = np.arange(len(entries))
        firsts = join(firsts_of(patients), numbers, firsts_of(map(ids.get, numbers.tolist()))).tolist()
        known = defaultdict(set)
        for number, patient in ids.items():
            known[firsts[number]].add(patient)
        patients = [min(known[first]) if len(known[first]) == 1 else patients[first] for first in firsts]
    return [replace(entry, patient=patient) for entry, patient in zip(entries, patients, strict=True)]


def _with_masks(listing: Listing) -> Listing:
    """Count each mask as an image, with the class and patient of its own image, or else of one beside it."""
    beside = {entry.path.rpartition("/")[0]: entry for entry in listing.entries}
    found = [path for path, reason in listing.skipped.items() if reason == MASKS]
    images = {entry.path: entry for entry in listing.entries}
    own = {mask: images[image] for image, each in pair_masks(list(images), found).items() for mask in each}
    masks = {
        path: replace(own.get(path, neighbour), path=path)
        for path in found
        if (neighbour := beside.get(path.rpartition("/")[0]))
    }
    if not masks:
        raise SettingError(
            ("split", "leaks"), f"{COUNT_MASKS} has no effect, as no mask lies beside an image."
        )
    skipped = {path: reason for path, reason in listing.skipped.items() if path not in masks}
    return replace(listing, entries=[*listing.entries, *masks.values()], skipped=skipped)


def _with_parts(entries: list[Entry], split: SplitSpec) -> list[Entry]:
    """Set each entry's side of the split that the spec takes from the data, if any."""
    if split.by is None:
        if split.given:
            return list(entries)
        if entries[0].part is None:
            raise SettingError(
                ("split", "given"), "has no effect, as this data comes with no split. Remove it."
            )
        return [replace(entry, part=None) for entry in entries]
    values = column_values(entries, split.by, ("split", "by"))
    if blank := [entry.path for entry, value in zip(entries, values, strict=True) if not value]:
        raise SettingError(("split", "by"), f"column {split.by!r} is empty for {some(blank)}. Fill it in.")
    parts = {
        value: TRAIN if value == "-1" else part_named(name) or name
        for value, name in spellings(values).items()
    }
    return [replace(entry, part=parts[value]) for entry, value in zip(entries, values, strict=True)]


def _crowds(firsts: np.ndarray) -> list[list[int]]:
    members = defaultdict(list)
    for number in np.flatnonzero(np.bincount(firsts)[firsts] > 1).tolist():
        members[firsts[number]].append(number)
    return list(members.values())
