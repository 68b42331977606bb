"""One folder per class, perhaps under `train`, `val` and `test`."""

import re
from collections import Counter

from farm.data.layouts import breakhis, idc
from farm.data.layouts.nesting import inner_is_class
from farm.data.listing import (
    MASKS,
    TRAIN,
    Entry,
    Listing,
    Request,
    excluded,
    find_images,
    mostly,
    part_named,
    parts_named,
    some,
    spellings,
)
from farm.data.masks import MASK_FOLDER, find_masks
from farm.errors import FarmError, SettingError

_LEAST_PATIENTS = 3  # subfolders a class; fewer are more likely sources or subtypes

Place = tuple[str | None, str, str]  # the side of the split, the class, and the other folder


def read(request: Request) -> Listing:
    images, skipped = find_images(request.root)
    for name, layout in (("idc", idc), ("breakhis", breakhis)):
        if mostly(layout.NAME, images):
            raise SettingError(
                ("data", "layout"),
                f"{request.root} holds {layout.TITLE}, whose file names give the class and the patient. "
                f"Set layout: {name}.",
            )
    skipped |= dict.fromkeys(find_masks(request.root, images), MASKS) | excluded(images, request.data.exclude)
    images = [path for path in images if path not in skipped]
    places = _places({path.rpartition("/")[0] for path in images}, request.data.class_folder)
    spelling = spellings(place[1] for place in places.values() if isinstance(place, tuple))
    entries, subfolders = [], []
    for path in images:
        place = places[path.rpartition("/")[0]]
        if isinstance(place, str):
            skipped[path] = place
        else:
            entries.append(Entry(path, spelling[place[1]], part=place[0]))
            subfolders.append(place[2])
    if len({entry.label for entry in entries}) < 2:
        raise FarmError(
            f"{request.root} has fewer than two class folders with images. Put each class in a folder of "
            "its own, or name the images and their labels in a table (layout: table)."
        )
    notes = _with_patients(entries, request.data.patient, subfolders)
    return Listing(request.root, entries, skipped, notes, patients_guessed=request.data.patient is None)


def _with_patients(entries: list[Entry], pattern: str | None, subfolders: list[str]) -> tuple[str, ...]:
    """Fill in the patients, from the spec's pattern or from a folder for each, and return a note."""
    if pattern in ("dicom", "none"):
        return ()
    if pattern is not None:
        search = re.compile(pattern).search
        for entry in entries:
            entry.patient = match[1] if (match := search(entry.path)) else None
        if missed := [entry.path for entry in entries if not entry.patient]:
            raise SettingError(("data", "patient"), f"finds no patient in {some(missed)}. Widen the pattern.")
        return ()
    pairs = {(entry.label, subfolder) for entry, subfolder in zip(entries, subfolders, strict=True)}
    sizes = Counter(label for label, _ in pairs).values()
    if max(sizes) == 1:
        return ()
    if sum(sizes) < _LEAST_PATIENTS * len(sizes):
        return ("The class folders have too few subfolders for patients. If they are, set data.patient.",)
    for entry, subfolder in zip(entries, subfolders, strict=True):
        entry.patient = subfolder or None
    return (f"Folders such as {max(subfolders)!r} are taken as patients; data.patient changes it.",)


def _places(folders: set[str], class_folder: str | None) -> dict[str, Place | str]:
    """For each folder with images, its place or why it is skipped."""
    chains = {folder: folder.split("/") if folder else [] for folder in folders}
    chains = _unwrap(chains)
    places: dict[str, Place | str] = {}
    for folder in [folder for folder, chain in chains.items() if any(map(MASK_FOLDER.fullmatch, chain))]:
        places[folder] = MASKS
        del chains[folder]
    chains = _unwrap(chains)
    # Both train/benign and benign/train are in use.
    parts: dict[str, str | None] = {}
    # Where no folder is inside another, one such as train_station is a class.
    is_nested = any(len(chain) > 1 for chain in chains.values())
    named = parts_named(
        name for chain in chains.values() for name in chain[:2] if is_nested or part_named(name)
    )
    for folder, chain in chains.items():
        level = next((level for level, name in enumerate(chain[:2]) if name in named), None)
        parts[folder] = None if level is None else named[chain.pop(level)]
    if any(parts.values()):
        chains = _unwrap(chains)
        if stray := sorted(folder for folder, part in parts.items() if part is None and chains[folder]):
            raise FarmError(
                f"Some folders are inside train, val or test and some are not: {some(stray)}. "
                "Move them in, or point data.path at a folder that holds only the split."
            )
    if class_folder and all(len(chain) < 2 for chain in chains.values()):
        raise SettingError(("data", "class_folder"), "has no effect with one level of folders. Remove it.")
    if class_folder == "inner" or (not class_folder and inner_is_class(list(filter(None, chains.values())))):
        chains = {folder: chain[1::-1] if len(chain) > 1 else [] for folder, chain in chains.items()}
    sides = Counter(parts[folder] for folder, chain in chains.items() if chain)
    for folder, chain in chains.items():
        part = None if set(sides) == {TRAIN} else parts[folder]
        places[folder] = (
            (part, chain[0], "".join(chain[1:2])) if chain else "images outside the class folders"
        )
    return places


def _unwrap(chains: dict[str, list[str]]) -> dict[str, list[str]]:
    """Drop the folders that wrap all the others, as an unpacked archive has."""
    while len({chain[0] for chain in chains.values() if chain}) == 1 and any(
        len(chain) > 1 for chain in chains.values()
    ):
        chains = {folder: chain[1:] for folder, chain in chains.items()}
    return chains
