"""Images named in a table, with a column of labels and perhaps one of patients."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from farm.data.layouts.lookup import FileLookup
from farm.data.listing import (
    TRAIN,
    Entry,
    Listing,
    Request,
    counted,
    find_images,
    parts_named,
    some,
    spellings,
)
from farm.data.sheets import Sheet, read_sheet
from farm.data.titles import is_about_patients, patient_column
from farm.errors import FarmError, SettingError, unknown
from farm.spec.data import Columns

_NO_VALUE = {
    "",
    "na",
    "n/a",
    "#n/a",
    "#ref!",
    "#value!",
    "#div/0!",
    "nan",
    "null",
    "-",
    "?",
    "—",
    "\N{EN DASH}",
}
_SEVERAL = re.compile(r"\s*[|;,+]\s*")


def read(request: Request) -> Listing:
    data, columns = request.data, request.data.columns or Columns()
    sheet = read_sheet(table_file(request), (columns.image, columns.label), data.sheet, data.encoding)
    image, label = _place(sheet, "image", columns.image), _place(sheet, "label", columns.label)
    notes = []
    if columns.group is not None:
        group = None if columns.group == "none" else _place(sheet, "group", columns.group)
    elif (group := patient_column(sheet.header)) is not None:
        notes.append(f"Column {sheet.header[group]!r} is taken as the patient; columns.group changes it.")
    unused = [title for place, title in enumerate(sheet.header) if place not in (image, label, group)]
    if columns.group != "none" and (personal := list(map(repr, filter(is_about_patients, unused)))):
        notes.append(
            f"Not used for grouping: {some(personal, 10)}. If one identifies patients, set columns.group."
        )
    images, skipped = find_images(request.root)
    lookup = FileLookup(images)
    sheet, remarks = _without_remarks(sheet, image, lookup)
    if remarks:
        notes.append(f"Passed over the remarks in rows {some(remarks)} of {sheet.file.name}.")
    paths = [_path(sheet, number, cells[image], lookup, request.root) for number, cells in sheet.rows]
    labels = _labels(sheet, label, may_be_blank=bool(data.classes or data.where))
    patients = [None] * len(paths) if group is None else _patients(sheet, group)
    others = _other_columns(sheet, {image, label, group})
    entries: dict[str, tuple[int, Entry]] = {}
    for place, (number, _) in enumerate(sheet.rows):
        own = {title: values[place] for title, values in others.items()}
        entry = Entry(paths[place], labels[place], patients[place], columns=own)
        first, earlier = entries.setdefault(entry.path, (number, entry))
        if (earlier.label, earlier.patient) != (entry.label, entry.patient):
            clash = (
                "labels, and multi-label data is not supported"
                if earlier.label != entry.label
                else "patients"
            )
            raise FarmError(
                f"{sheet.file}, rows {first} and {number}: {entry.path} has two {clash}. "
                "Keep one row per image."
            )
    if repeats := len(paths) - len(entries):
        notes.append(f"Passed over {counted(repeats, 'rows')} with an image that an earlier row has.")
    skipped |= {path: "images not named in the table" for path in images if path not in entries}
    skipped |= {path: "images without a label" for path, (_, entry) in entries.items() if not entry.label}
    skipped.pop(Path(os.path.relpath(sheet.file, request.root)).as_posix(), None)
    labelled = [entries[path][1] for path in sorted(entries) if entries[path][1].label]
    notes += _with_parts(labelled)
    return Listing(request.root, labelled, skipped, tuple(notes))


def table_file(request: Request) -> Path:
    file = request.root / (request.data.table or "")
    if not file.is_file():
        raise SettingError(
            ("data", "table"), f"there is no file {request.data.table} beside the spec or in {request.root}."
        )
    return file


def _with_parts(entries: list[Entry]) -> list[str]:
    """Fill in the sides of a split that the images' folders give, and return a note."""
    folders = [entry.path.rpartition("/")[0] for entry in entries]
    named = parts_named(name for folder in set(folders) for name in folder.split("/"))
    parts = {folder: next(filter(None, map(named.get, folder.split("/"))), None) for folder in set(folders)}
    if not set(parts.values()) - {None} > {TRAIN}:
        return []
    for entry, folder in zip(entries, folders, strict=True):
        entry.part = parts[folder] or TRAIN
    stray = sorted(folder or "." for folder, part in parts.items() if part is None)
    return [f"Images outside train, val and test count as train: those in {some(stray)}."] if stray else []


def _place(sheet: Sheet, role: str, title: str) -> int:
    place = sheet.find(title)
    if place is None:
        problem = unknown("column", title, filter(None, sheet.header))
        raise SettingError(("data", "columns", role), f"{sheet.file.name} has no {role} column: {problem}")
    return place


def _without_remarks(sheet: Sheet, image: int, lookup: FileLookup) -> tuple[Sheet, list[int]]:
    """A row with one cell that names no image is a heading or a footnote."""
    remarks = {
        number
        for number, cells in sheet.rows
        if sum(map(bool, cells)) == 1 and not lookup.matches(cells[image])
    }
    rows = [row for row in sheet.rows if row[0] not in remarks]
    if not rows:
        raise FarmError(f"{sheet.file} has no row with both an image and a label.")
    return Sheet(sheet.file, sheet.header, rows), sorted(remarks)


def _path(sheet: Sheet, number: int, cell: str, lookup: FileLookup, root: Path) -> str:
    if not cell:
        raise FarmError(f"{sheet.file}, row {number}: no image is named. Fill it in, or remove the row.")
    found = lookup.matches(cell)
    if len(found) > 1:
        raise FarmError(f"{sheet.file}, row {number}: {cell!r} could be {some(found)}. Write its whole path.")
    # A file that is not there is reported later, with all the others.
    path = found[0] if found else cell.replace("\\", "/")
    return Path(os.path.relpath(path, root)).as_posix() if Path(path).is_absolute() else path


def _values(sheet: Sheet, place: int) -> list[str]:
    """A column with one spelling for each value, and empty where it has none."""
    cells = [re.sub(r"^(\d+)[.,]0$", r"\1", cell) for cell in sheet.column(place)]
    spelling = spellings(cells)
    empty = _NO_VALUE - {"-"} if "+" in spelling else _NO_VALUE
    return ["" if cell.casefold() in empty else spelling[cell] for cell in cells]


def _refuse_blanks(sheet: Sheet, place: int, values: list[str], cure: str) -> None:
    if blank := [number for (number, _), value in zip(sheet.rows, values, strict=True) if not value]:
        raise FarmError(
            f"{sheet.file}: column {sheet.header[place]!r} has no value in row {some(blank, 10)}. {cure}"
        )


def _labels(sheet: Sheet, place: int, *, may_be_blank: bool) -> list[str]:
    labels = _values(sheet, place)
    if not may_be_blank:
        _refuse_blanks(sheet, place, labels, "Fill it in, or name the classes to keep in data.classes.")
    known = {label.casefold() for label in labels}
    for (number, _), label in zip(sheet.rows, labels, strict=True):
        pieces = [piece for piece in _SEVERAL.split(label.casefold()) if piece]
        is_list = label.startswith("[") and label.endswith("]")
        if len(pieces) > 1 and (is_list or "|" in label or known.issuperset(pieces)):
            raise FarmError(
                f"{sheet.file}, row {number}: {label!r} is several labels, and multi-label data is not "
                "supported. Give each image one class."
            )
    return labels


def _patients(sheet: Sheet, place: int) -> Sequence[str | None]:
    patients = _values(sheet, place)
    _refuse_blanks(
        sheet, place, patients, "Fill it in (unmerge any merged cells), or set data.columns.group: none."
    )
    # 7 beside 007 is one patient whose zeros a spreadsheet dropped. If not, joining them leaks nothing.
    longest = {patient.lstrip("0"): patient for patient in sorted(set(patients), key=len)}
    return [longest[patient.lstrip("0")] for patient in patients]


def _other_columns(sheet: Sheet, taken: set[int | None]) -> dict[str, Sequence[object]]:
    others: dict[str, Sequence[object]] = {}
    for place, title in enumerate(sheet.header):
        cells = sheet.column(place)
        if place not in taken and any(cells):
            others[title if title and title not in others else f"column_{place + 1}"] = _typed(cells)
    return others


def _typed(cells: list[str]) -> Sequence[object]:
    """Numbers where every value is plainly one. A leading zero marks an id, which stays text."""
    given = [None if cell.casefold() in _NO_VALUE else cell for cell in cells]
    # 12,5 shows that the column's commas are decimal. 1,250 alone could be either, and stays text.
    if any(re.fullmatch(r"-?\d+,(\d\d?|\d{4,})", cell) for cell in set(cells)):
        given = [cell and cell.replace(",", ".") for cell in given]
    for kind, form in ((int, r"-?(0|[1-9]\d{0,17})"), (float, r"-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]\d+)?")):
        if all(re.fullmatch(form, cell, re.ASCII) for cell in set(given) if cell is not None):
            return [None if cell is None else kind(cell) for cell in given]
    return [cell or None for cell in cells]
