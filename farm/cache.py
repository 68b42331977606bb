"""Files named by a digest of all that decides their contents, shared between runs."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import platformdirs
import xxhash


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
    path.parent.mkdir(parents=True, exist_ok=True)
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
class Cache:
    """A folder that several processes may use at once. An entry is one file and never changes."""

    root: Path

    @classmethod
    def default(cls) -> "Cache":
        return cls(Path(os.environ.get("FARM_CACHE") or platformdirs.user_cache_path("farm")).absolute())

    def find(self, name: str) -> Path | None:
        path = self.root / name
        return path if path.exists() else None

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Yield a path to write to. When the block ends, the entry is at `root / name`."""
        with replacing(self.root / name) as draft:
            yield draft
