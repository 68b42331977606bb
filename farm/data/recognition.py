"""Telling a data set's layout from its files."""

import re
from pathlib import Path

from farm.data.layouts import breakhis, cbis, idc, mias
from farm.data.layouts.lookup import FileLookup
from farm.data.layouts.table import patient_column
from farm.data.listing import find_images, mostly, some, walk
from farm.data.sheets import TABLE_SUFFIXES, Sheet, plain, read_pages, read_sheet
from farm.errors import FarmError
from farm.spec.data import Columns, DataSpec

# Likeliest first.
_LABEL_WORDS = (
    "label",
    "class",
    "diagnos",
    "patholog",
    "target",
    "malignan",
    "cancer",
    "categor",
    "dx",
    "finding",
)
_MOST_CLASSES = 50
_MOST_TABLES = 20
_ROWS_TRIED = 200


def recognise(path: Path) -> DataSpec:
    """`path` is a folder, a table of labels or a MedMNIST file."""
    path = path.expanduser().resolve()
    if not path.exists():
        raise FarmError(f"{path} does not exist.")
    root = path if path.is_dir() else path.parent
    if path.is_file() and not path.name.lower().endswith((*TABLE_SUFFIXES, ".npz")):
        raise FarmError(f"{path} is not a folder, a table or an .npz file. If it is an archive, unpack it.")
    files = walk(path) if path.is_dir() else [path.name]
    if any(file.lower().endswith(".npz") and (path.is_file() or len(files) < 50) for file in files):
        return DataSpec(path=path, layout="medmnist")
    images, others = find_images(root)
    if any(map(cbis.TABLE.search, others)):
        return DataSpec(path=root, layout="cbis-ddsm")
    tables = [root / file for file in files if file.lower().endswith(TABLE_SUFFIXES)]
    if path.is_dir() or mias.NAME.search(images[0]):
        for name, layout in (("idc", idc), ("breakhis", breakhis), ("mias", mias)):
            if mostly(layout.NAME, images) and (name != "mias" or tables):
                return DataSpec(path=root, layout=name, table=path if path.is_file() else None)
    lookup = FileLookup(images if tables else ())
    # Where folders could give the classes, a table that cannot be read need not be the labels.
    is_needed = len({image.rpartition("/")[0] for image in images}) < 2
    fits = []
    for table in tables[:_MOST_TABLES]:
        fits += _fits(
            table, root, lookup, strict=path.is_file() or (is_needed and table.suffix.lower() != ".txt")
        )
    labelled = sorted((fit for fit in fits if fit[1] is not None), key=lambda fit: -len(fit[0].rows))
    if len({sheet.file for sheet, _ in labelled}) > 1 and len(labelled[0][0].rows) < len(images) * 0.9:
        raise FarmError(
            f"Several tables label these images: {some(sheet.file.name for sheet, _ in labelled)}. Join them "
            "into one, with a column that says train or test, or pass one of them in place of the folder."
        )
    if labelled and (data := labelled[0][1]):
        return data
    # Reading the folders instead would pass over the patients that the table names.
    if path.is_file() or any(patient_column(sheet) is not None for sheet, _ in fits):
        raise FarmError(
            f"Cannot tell which columns of {fits[0][0].file if fits else path} name the images and their "
            "classes. Title them image and label, or write data.columns in a spec."
        )
    return DataSpec(path=root)


def _fits(file: Path, root: Path, lookup: FileLookup, *, strict: bool) -> list[tuple[Sheet, DataSpec | None]]:
    """Each sheet that has a column of images, with the spec that reads it if it has labels too."""
    try:
        pages = [name or None for name, rows in read_pages(file).items() if len(rows) > 1]
        sheets = [read_sheet(file, sheet=page) for page in pages]
    except FarmError:
        if strict:
            raise
        return []
    fits = []
    for page, sheet in zip(pages, sheets, strict=True):
        titled = [place for place, title in enumerate(sheet.header) if title]
        shares = {place: _share_of_images(sheet.column(place)[:_ROWS_TRIED], lookup) for place in titled}
        image = max(
            titled, key=lambda place: (shares[place], "mask" not in plain(sheet.header[place])), default=None
        )
        if image is None or shares[image] < 0.4:
            continue
        group = patient_column(sheet)
        label = _label_column(sheet, [place for place in titled if place not in (image, group)])
        data = None
        if label is not None:
            titles = (None if place is None else sheet.header[place] for place in (image, label, group))
            columns = Columns.model_validate(dict(zip(("image", "label", "group"), titles, strict=True)))
            data = DataSpec(
                path=root, layout="table", table=file, columns=columns, sheet=page if len(pages) > 1 else None
            )
        fits.append((sheet, data))
    return fits


def _share_of_images(cells: list[str], lookup: FileLookup) -> float:
    """Bare numbers count for a little less, since a column of row numbers can fit by chance."""
    found = {cell for cell in cells if cell and lookup.matches(cell)}
    return sum(0.9 if cell.isdecimal() else 1 for cell in found) / max(len(cells), 1)


def _label_column(sheet: Sheet, places: list[int]) -> int | None:
    """A column with few values whose title says so, or the only column that is left."""
    few = [place for place in places if 2 <= len(set(sheet.column(place))) <= _MOST_CLASSES]
    for word in _LABEL_WORDS:
        if named := [place for place in few if word in plain(sheet.header[place])]:
            return min(named, key=lambda place: len(sheet.header[place]))
    return few[0] if len(places) == len(few) == 1 and not is_split_title(sheet.header[few[0]]) else None


def is_split_title(title: str) -> bool:
    return re.fullmatch(r"(cv|k|data)?(split|fold|set)|subset|partition", plain(title)) is not None
