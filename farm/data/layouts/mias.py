"""mini-MIAS mammograms (Suckling et al. 1994), as whole films or as crops."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from farm.data.breast import breast_mask
from farm.data.decode import Decoding, read_picture
from farm.data.layouts.table import table_file
from farm.data.listing import Box, Entry, Listing, Request, counted, find_images
from farm.data.picture import UnreadableImage
from farm.data.sheets import TABLE_SUFFIXES, read_lines, read_pages
from farm.data.threads import in_threads
from farm.errors import FarmError, SettingError

NAME = re.compile(r"(?<![^/])mdb(\d{3})(?:[lr][smlx])?\.\w+$", re.I)
_ROW = re.compile(r"mdb(\d{3}) ([FGD]) ([A-Z]{4})\b(?: ([BM])\b)?(?: ([\d.]+) ([\d.]+) ([\d.]+))?", re.I)
_LABELS = {"": "normal", "B": "benign", "M": "malignant"}
_FILM = 1024  # the side that the label file's coordinates are for
_MARGIN = 1.25
_LEAST_RADIUS = 32


@dataclass(frozen=True)
class _Finding:
    tissue: str
    kind: str
    severity: str
    circle: tuple[float, float, float] | None  # x, y from the top, and the crop's half side; all 0 to 1


@dataclass(frozen=True)
class _Film:
    side: int
    breast: np.ndarray


def read(request: Request) -> Listing:
    images, skipped = find_images(request.root)
    table, findings = _read_labels(request, list(skipped))
    skipped = {path: kind for path, kind in skipped.items() if request.root / path != table}
    files: dict[int, str] = {}
    for path in images:
        match = NAME.search(path)
        if match is None or int(match[1]) not in findings:
            skipped[path] = "images not named in the table"
        elif files.setdefault(int(match[1]), path) != path:
            skipped[path] = "files repeated in another folder"
    entries = [
        Entry(
            files.get(number, f"mdb{number:03}.pgm"),
            _LABELS[finding.severity],
            f"woman{(number + 1) // 2:03}",  # each odd film and the next are her two breasts
            columns={"tissue": finding.tissue, "abnormality": finding.kind},
        )
        for number, finding in findings.items()
    ]
    if not request.data.crop:
        return Listing(request.root, entries, skipped)
    boxes = _crops(request.root, entries, list(findings.values()))
    unplaced = sum(bool(finding.severity) and not finding.circle for finding in findings.values())
    note = (
        "Each film is cropped to its worst lesion. Normal films get a crop of tissue with the size of some "
        f"lesion's, as do {counted(unplaced, 'films')} whose lesion has no centre."
    )
    return Listing(
        request.root, [replace(e, box=box) for e, box in zip(entries, boxes, strict=True)], skipped, (note,)
    )


def _read_labels(request: Request, others: list[str]) -> tuple[Path, dict[int, _Finding]]:
    """Each film's worst finding: malignant before benign, then the largest."""
    tables = [request.root / path for path in others if path.lower().endswith(TABLE_SUFFIXES)]
    tables.sort(key=lambda table: (table.name.lower() != "info.txt", "info" not in table.name.lower()))
    for table in [table_file(request)] if request.data.table else tables:
        findings = sorted(
            _findings(table), key=lambda f: (f[0], f[1].severity, (f[1].circle or (0, 0, 0))[2])
        )
        if findings:
            return table, dict(findings)
    raise SettingError(
        ("data", "table"),
        f"found no MIAS label file, with rows such as 'mdb001 G CIRC B 535 425 197', for {request.root}. "
        "Put Info.txt beside the films, or name it in data.table.",
    )


def _findings(table: Path) -> list[tuple[int, _Finding]]:
    found = []
    if table.suffix.lower() == ".txt":  # the original has paragraphs of prose around its rows
        lines = list(enumerate(read_lines(table), 1))
    else:
        lines = [(number, " ".join(cells)) for rows in read_pages(table).values() for number, cells in rows]
    for number, line in lines:
        if match := _ROW.search(re.sub(r"[\s,;]+", " ", line)):
            film, tissue, kind, severity = (text.upper() for text in match.groups("")[:4])
            if (kind == "NORM") == bool(severity):
                raise FarmError(f"{table}, row {number}: a film is NORM, or else has a severity of B or M.")
            circle = None
            if match[5]:
                x, y, radius = (float(text) for text in match.groups()[4:])
                # The label file's origin is bottom left.
                circle = x / _FILM, 1 - y / _FILM, max(radius * _MARGIN, _LEAST_RADIUS) / _FILM
            found.append((int(film), _Finding(tissue, kind, severity, circle)))
    return found


def _crops(root: Path, entries: list[Entry], findings: list[_Finding]) -> list[Box | None]:
    """A film with no lesion to centre on borrows a lesion's size, and its share of tissue in the crop."""
    films = list(in_threads(lambda entry: _read_film(root / entry.path), entries))
    donors = [
        (finding.circle[2], _tissue_share(film.breast, finding.circle))
        for film, finding in zip(films, findings, strict=True)
        if film and finding.circle
    ]
    if not donors:
        raise SettingError(
            ("data", "crop"), "no film that can be read has a lesion with a centre. Remove it."
        )
    random = np.random.default_rng(0)
    turns = np.resize(random.permutation(len(donors)), len(films)).tolist()
    boxes: list[Box | None] = []
    for film, finding in zip(films, findings, strict=True):
        circle = finding.circle
        if film and not circle:
            half, share = donors[turns.pop()]
            places = (random.choice(np.argwhere(film.breast), 20) + 0.5) / len(film.breast)
            misses = [abs(_tissue_share(film.breast, (x, y, half)) - share) for y, x in places]
            y, x = places[np.argmin(misses)]
            circle = x, y, half
        boxes.append(_box(circle, film.side) if film and circle else None)
    return boxes


def _read_film(path: Path) -> _Film | None:
    try:
        picture = read_picture(path, 128)
    except UnreadableImage:  # decoding reports it, with all the others
        return None
    if picture.width != picture.height:
        raise SettingError(
            ("data", "crop"),
            f"{path.name} is {picture.width}×{picture.height}, and the lesions' coordinates are for the "
            "square films of mini-MIAS. Use those, or remove data.crop.",
        )
    levels = Decoding.spanning(0, int(picture.pixels.max()), 128)
    return _Film(picture.width, breast_mask(levels.to_bytes(picture.pixels, picture.inverted)))


def _box(circle: tuple[float, float, float], side: int) -> Box:
    """A square around the circle, moved if need be to lie inside the film."""
    width = min(max(round(2 * circle[2] * side), 1), side)
    left, top = (min(max(round(centre * side - width / 2), 0), side - width) for centre in circle[:2])
    return left, top, left + width, top + width


def _tissue_share(breast: np.ndarray, circle: tuple[float, float, float]) -> float:
    left, top, right, bottom = _box(circle, len(breast))
    return float(breast[top:bottom, left:right].mean())
