"""Finding the file that a table's cell means."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from farm.data.listing import IMAGE_SUFFIXES

Key = tuple[str, ...]
_ABSOLUTE = re.compile(r"([A-Za-z]:|~)?/")


class FileLookup:
    """A cell may leave out folders or the extension, or carry the folders of the machine it was made on."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._paths = set(paths)
        self._whole: defaultdict[Key, list[str]] = defaultdict(list)
        self._endings: defaultdict[Key, list[str]] = defaultdict(list)
        self._folders: set[str] = set()
        for path in sorted(self._paths):
            key = _key(path)
            self._folders.update(key[:-1])
            self._whole[key].append(path)
            for start in range(1, len(key)):
                self._endings[key[start:]].append(path)

    def matches(self, cell: str) -> list[str]:
        """The files that fit best. Several mean that the cell is ambiguous."""
        if (path := cell.replace("\\", "/")) in self._paths:
            return [path]
        key = _key(path)
        options = (
            self._whole.get(key),
            self._endings.get(key),
            *(self._whole.get(key[n:]) for n in range(1, len(key))),
        )
        found = next(filter(None, options), [])
        found = found or (self._moved(key) if _ABSOLUTE.match(path) else [])
        name = _fold(path).rpartition("/")[2]
        if name.endswith(IMAGE_SUFFIXES):  # a name that is spelled out in full outranks the others
            return [file for file in found if _fold(file).rpartition("/")[2] == name] or found
        return [file for file in found if _fold(file).rpartition("/")[2].rpartition(".")[0] == name] or found

    def _moved(self, key: Key) -> list[str]:
        """The files that end as another machine's path does, and were since sorted into other folders."""
        for start in range(1, len(key)):
            if found := self._endings.get(key[start:]):
                # If the cell's own folder is here too, its file is missing and these are namesakes.
                return [] if key[start - 1] in self._folders else found
        return []


def _fold(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def _key(path: str) -> Key:
    """Without the extension, case, and the leading zeros that a spreadsheet drops from a number."""
    path = _fold(path)
    stem = path.rpartition(".")[0] if path.endswith(IMAGE_SUFFIXES) else path
    parts = (part for part in stem.split("/") if part not in ("", "."))
    return tuple(part.lstrip("0") if part.isdecimal() else part for part in parts)
