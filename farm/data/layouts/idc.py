"""Patches of invasive ductal carcinoma (Cruz-Roa et al. 2014; Janowczyk and Madabhushi 2016)."""

import re

from farm.data.layouts.named import read_names
from farm.data.listing import Entry, Listing, Request

TITLE = "IDC patches"
NAME = re.compile(r"(?<![^/])(\d+)_idx\d+_x(\d+)_y(\d+)_class([01])\.\w+$", re.I)


def read(request: Request) -> Listing:
    return read_names(request.root, NAME, _entry, "10253_idx5_x1351_y1101_class0.png", positive="1")


def _entry(match: re.Match[str]) -> Entry:
    patient, x, y, label = match.groups()
    return Entry(match.string, label, patient, columns={"x": int(x), "y": int(y)})
