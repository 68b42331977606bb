"""BreakHis histopathology (Spanhol et al. 2016)."""

import re

from farm.data.layouts.named import read_names
from farm.data.listing import Entry, Listing, Request

TITLE = "BreakHis images"
NAME = re.compile(r"(?<![^/])SOB_([BM])_([A-Z]+)-(\d+-\d+)([A-Z]*)-(\d+)-\d+\.\w+$", re.I)


def read(request: Request) -> Listing:
    return read_names(request.root, NAME, _entry, "SOB_B_A-14-22549AB-40-001.png", positive="malignant")


def _entry(match: re.Match[str]) -> Entry:
    kind, subtype, case, letters, magnification = (text.upper() for text in match.groups())
    # Slides such as 14-22549AB and 14-22549CD share a case number, so they are kept together.
    return Entry(
        match.string,
        "benign" if kind == "B" else "malignant",
        case,
        columns={"subtype": subtype, "slide": case + letters, "magnification": int(magnification)},
    )
