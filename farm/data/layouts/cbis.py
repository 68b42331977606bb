"""CBIS-DDSM mammograms (Lee et al. 2017), as TCIA or Kaggle gives them: full images or crops."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from farm.data.decode import read_size
from farm.data.listing import TEST, TRAIN, Entry, Listing, Request, find_images
from farm.data.masks import shades
from farm.data.picture import UnreadableImage
from farm.data.sheets import read_sheet
from farm.data.threads import in_threads
from farm.errors import FarmError, SettingError

TABLE = re.compile(r"(?<![^/])(mass|calc)[_-]case[_-]description[_-](train|test)[_-]set\.csv$", re.I)
_FULL, _CROP, _MASK = "image file path", "cropped image file path", "ROI mask file path"
_OF_THE_IMAGE = {
    "abnormality": "abnormality type",
    "side": "left or right breast",
    "view": "image view",
    "density": "breast density",
}
_OF_THE_LESION = {"assessment": "assessment", "subtlety": "subtlety", "pathology": "pathology"}
_LABELS = {"BENIGN": "benign", "BENIGN_WITHOUT_CALLBACK": "benign", "MALIGNANT": "malignant"}

Row = dict[str, str]


def read(request: Request) -> Listing:
    images, skipped = find_images(request.root)
    tables = {(match[1].lower(), match[2].lower()): path for path in skipped if (match := TABLE.search(path))}
    if not tables:
        raise SettingError(
            ("data", "layout"),
            f"{request.root} has no table such as mass_case_description_train_set.csv. Download the "
            "case descriptions, and put them anywhere in that folder.",
        )
    folders = defaultdict(list)
    for path in images:
        for folder in path.split("/")[:-1]:
            folders[folder].append(path)
    rows = [(row, part) for (_, part), path in sorted(tables.items()) for row in _rows(request.root / path)]
    crop = request.data.crop

    def entry(row: Row, part: str) -> Entry:
        path = _crop(request.root, row, folders) if crop else next(iter(_files(row[_FULL], folders)), None)
        titles = _OF_THE_IMAGE | (_OF_THE_LESION if crop else {})
        columns = {name: row[title] for name, title in titles.items()}
        side = TEST if part == "test" else TRAIN
        path = path or row[_CROP if crop else _FULL]  # a missing file is reported with all the others
        return Entry(path, _LABELS[row["pathology"]], row["patient_id"], side, columns=columns)

    entries: dict[str, Entry] = {}
    for found in in_threads(lambda pair: entry(*pair), rows):
        first = entries.setdefault(found.path, found)
        if found.label == "malignant":  # an image with several lesions takes the worst
            entries[found.path] = replace(first, label=found.label)
    skipped = {path: kind for path, kind in skipped.items() if path not in tables.values()}
    unused = "images other than crops" if crop else "images other than full mammograms"
    skipped |= {path: unused for path in images if path not in entries}
    return Listing(request.root, [entries[path] for path in sorted(entries)], skipped)


def _rows(file: Path) -> list[Row]:
    titles = ["patient_id", _FULL, _CROP, _MASK, *_OF_THE_IMAGE.values(), *_OF_THE_LESION.values()]
    sheet = read_sheet(file, titles)
    places = {title: place for title in titles if (place := sheet.find(title)) is not None}
    if absent := [title for title in titles if title not in places]:
        raise FarmError(f"{file} has no column {absent[0]!r}. Download the table again.")
    for number, cells in sheet.rows:
        if (pathology := cells[places["pathology"]]) not in _LABELS:
            raise FarmError(
                f"{file}, row {number}: the pathology {pathology!r} is none of {', '.join(_LABELS)}."
            )
    return [{title: cells[place] for title, place in places.items()} for _, cells in sheet.rows]


def _files(cell: str, folders: dict[str, list[str]]) -> list[str]:
    """A cell reads case/study/series/file. Downloads rename the files, and some rename the series too."""
    parts = cell.split("/")
    return folders.get(parts[-2]) or folders.get(parts[0], []) if len(parts) > 1 else []


def _crop(root: Path, row: Row, folders: dict[str, list[str]]) -> str | None:
    """The crop and its mask can lie side by side, or in each other's series, so their pixels decide."""
    own = _files(row[_CROP], folders)
    sizes = {}
    for path in dict.fromkeys(own + _files(row[_MASK], folders)):
        try:
            sizes[path] = np.prod(read_size(root / path))
        except UnreadableImage:
            if path in own:
                return path  # decoding reports it
    # A mask is as large as the whole mammogram, which saves opening either.
    near = [path for path, size in sizes.items() if size < 4 * min(sizes.values())]
    if len(near) < len(sizes) and len(near) == 1:
        return near[0]
    return next((path for path in near if not _is_mask(root / path)), None)


def _is_mask(path: Path) -> bool:
    """Nearly all black or white. JPEG leaves a fringe of other levels."""
    black, white = shades(path) or (0, 0)
    return black > 0.3 and black + white > 0.95
