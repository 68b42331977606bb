"""Files named by a digest of all that decides their contents, shared between runs."""

import json
import math
import os
import shutil
import tempfile
import threading
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote

import platformdirs
import xxhash
from filelock import BaseFileLock, FileLock

from farm.errors import FarmError

DEFAULT_LIMIT = 30 * 10**9

# Bytes that this process has written to each cache since it last looked at the total.
_unchecked: defaultdict[Path, float] = defaultdict(lambda: math.inf)
# This process's folder in each cache, and the lock that shows it alive. A forked child has another pid.
_homes: dict[tuple[Path, int], tuple[Path, BaseFileLock]] = {}
_arriving = threading.Lock()


def digest(*parts: object) -> str:
    """Hash values that JSON can hold. The order of a mapping's keys does not matter."""
    return xxhash.xxh3_128_hexdigest(json.dumps(parts, sort_keys=True).encode())


def file_digest(path: Path) -> str:
    hashed = xxhash.xxh3_128()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            hashed.update(block)
    return hashed.hexdigest()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` whole or not at all."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except FileExistsError, NotADirectoryError:
        blocker = next(filter(os.path.lexists, path.parents))
        raise FarmError(f"Cannot write {path}, as {blocker} is not a folder. Choose another place.") from None
    # The dot hides it from readers of a folder of Parquet parts.
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@dataclass(frozen=True)
class CacheEntry:
    name: str
    size: int
    used: int  # when, in nanoseconds


@dataclass(frozen=True)
class Cache:
    """A folder that several processes may use at once. An entry is a file or a folder, and never changes.

    `.farm/entries` has a marker for each entry, dated by its last use, and only marked entries are ever
    removed. `.farm/users` has a folder for each process, which holds its drafts and the time it came.
    A process is alive while it holds the lock beside its folder, which other hosts and containers see too.
    Whatever was used since the first living process came may still be needed, and outranks the limit.
    """

    root: Path
    limit: int = DEFAULT_LIMIT  # bytes

    @classmethod
    def default(cls) -> Cache:
        root = Path(os.environ.get("FARM_CACHE") or platformdirs.user_cache_path("farm")).absolute()
        if not (limit := os.environ.get("FARM_CACHE_GB")):
            return cls(root)
        with suppress(ValueError, OverflowError):
            if float(limit) >= 0:
                return cls(root, int(float(limit) * 10**9))
        raise FarmError(f"FARM_CACHE_GB is {limit!r}. Set it to a number of gigabytes, such as 50.")

    def find(self, name: str) -> Path | None:
        path = self.root / name
        self._home()
        if not path.exists():
            return None
        with suppress(FileNotFoundError):
            os.utime(self._marker(name))
        return path

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Yield a path to write to. When the block ends, the entry is at `root / name`."""
        with self.scratch() as folder:
            draft = folder / "entry.draft"
            yield draft
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
            self._commit(draft, name)

    @contextmanager
    def writing_folder(self, name: str) -> Iterator[Path]:
        """Like `writing`, for an entry that is a folder."""
        with self.scratch() as folder:
            draft = folder / "entry"
            draft.mkdir()
            yield draft
            self._commit(draft, name)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """Yield an empty folder on the cache's disk. It goes even if this process is killed."""
        with tempfile.TemporaryDirectory(dir=self._home(), ignore_cleanup_errors=True) as folder:
            yield Path(folder)

    def make_room(self, size: int) -> None:
        """Before a large write: evict for it, and refuse at once if the disk cannot hold it."""
        self._home()
        self._evict(self.limit - size, spare_own=True)
        if size > (free := shutil.disk_usage(self.root).free):
            raise FarmError(
                f"The cache needs {size / 1e9:,.1f} GB more, and {self.root} has {free / 1e9:,.1f} GB free. "
                "Run farm cache --clear, set FARM_CACHE to a larger disk, or use fewer or smaller images."
            )

    def entries(self) -> list[CacheEntry]:
        """Least recently used first."""
        found = []
        for marker in (self.root / ".farm" / "entries").glob("*"):
            with suppress(FileNotFoundError, ValueError):  # another process is removing or writing it
                found.append(
                    CacheEntry(unquote(marker.name), int(marker.read_text()), marker.stat().st_mtime_ns)
                )
        return sorted(found, key=lambda entry: entry.used)

    def clear(self) -> list[CacheEntry]:
        """Remove all that other running processes cannot be using, and return it."""
        return self._evict(-1, spare_own=False)

    def _marker(self, name: str) -> Path:
        return self.root / ".farm" / "entries" / quote(name, safe="")

    def _home(self) -> Path:
        key = (self.root, os.getpid())
        with _arriving:
            if key not in _homes or not _homes[key][0].exists():
                home = self.root / ".farm" / "users" / uuid.uuid4().hex
                lock = _lock(home)
                try:
                    home.parent.mkdir(parents=True, exist_ok=True)
                    lock.acquire()  # first, so that no one finds the folder unguarded
                    home.mkdir()
                    (home / "came").touch()
                except OSError as error:
                    raise FarmError(
                        f"Cannot write to the cache at {self.root}: {error.strerror}. "
                        "Set FARM_CACHE to another folder."
                    ) from error
                _homes[key] = home, lock
            return _homes[key][0]

    def _commit(self, draft: Path, name: str) -> None:
        size = sum(path.stat().st_size for path in (draft.rglob("*") if draft.is_dir() else [draft]))
        path, marker = self.root / name, self._marker(name)
        for folder in (path.parent, marker.parent):
            folder.mkdir(parents=True, exist_ok=True)
        marker.write_text(str(size))
        try:
            draft.replace(path)
        except OSError:
            if not path.exists():  # else another process wrote the same entry first
                raise
        _unchecked[self.root] += size
        if _unchecked[self.root] > self.limit / 100:
            self._evict(self.limit, spare_own=True)

    def _evict(self, limit: int, *, spare_own: bool) -> list[CacheEntry]:
        _unchecked[self.root] = 0
        since = self._first_arrival(spare_own)
        entries = self.entries()
        total, removed = sum(entry.size for entry in entries), []
        for entry in entries:
            if total <= limit or entry.used >= since:
                break
            # Moving it first means that no reader sees half a folder.
            with self.scratch() as folder, suppress(FileNotFoundError, PermissionError):
                if self._marker(entry.name).stat().st_mtime_ns == entry.used:
                    with suppress(FileNotFoundError):
                        (self.root / entry.name).replace(folder / "old")
                    self._marker(entry.name).unlink()
                    total -= entry.size
                    removed.append(entry)
        return removed

    def _first_arrival(self, count_own: bool) -> float:
        """When the first living user came. Dead users' folders are swept up on the way."""
        first = math.inf
        own = {home.name for (_, pid), (home, _) in list(_homes.items()) if pid == os.getpid()}
        for home in (self.root / ".farm" / "users").glob("*/"):
            if count_own if home.name in own else not _sweep_if_dead(home):
                with suppress(FileNotFoundError):
                    first = min(first, (home / "came").stat().st_mtime_ns)
        return first


def _lock(home: Path) -> BaseFileLock:
    return FileLock(home.with_suffix(".lock"), thread_local=False)


def _sweep_if_dead(home: Path) -> bool:
    lock = _lock(home)
    try:
        with lock.acquire(blocking=False):
            shutil.rmtree(home, ignore_errors=True)
        Path(lock.lock_file).unlink(missing_ok=True)
    except OSError:  # it is held, or is another account's
        return False
    return True
