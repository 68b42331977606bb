"""Data sets whose file names say everything, wherever the files lie."""

import re
from collections.abc import Callable
from pathlib import Path

from farm.data.listing import Entry, Listing, find_images
from farm.errors import SettingError


def read_names(
    root: Path, name: re.Pattern[str], entry: Callable[[re.Match[str]], Entry], example: str, positive: str
) -> Listing:
    """One entry for each distinct file name that matches, since downloads repeat whole folders."""
    images, skipped = find_images(root)
    entries: dict[str, Entry] = {}
    for path in images:
        match = name.search(path)
        if match is None:
            skipped[path] = "images with other names"
        elif match[0] in entries:
            skipped[path] = "files repeated in another folder"
        else:
            entries[match[0]] = entry(match)
    if not entries:
        raise SettingError(
            ("data", "layout"),
            f"no image in {root} has a name like {example}. To find the layout, run: farm init DATA",
        )
    return Listing(root, [entries[key] for key in sorted(entries)], skipped, positive=positive)
