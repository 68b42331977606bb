"""The one writer of a run folder.

Each table is a folder of parts. Only the last part grows, and every file is replaced by an atomic
rename, so a reader or a crash never meets half a file.
"""

import json
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from farm.cache import replacing
from farm.errors import FarmError
from farm.store.folder import RunFolder, read_parquet
from farm.store.schema import FORMAT_VERSION, SCHEMAS, Record, tables_of

FLUSH_SECONDS = 2.0
PART_BYTES = 4 << 20  # in memory. The open part is rewritten at each flush, so it must stay small
_LOCK = ".lock"


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold a run folder, or the place for one, against other writers."""
    ours = any((path / name).exists() for name in ("run.json", _LOCK))
    if not ours and (path.is_file() or any(path.glob("*"))):
        raise FarmError(f"{path} exists and is not a run folder. Choose another with --out.")
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(path / _LOCK, timeout=0).acquire()
    except Timeout:
        raise FarmError(
            f"another sweep is writing to {path}. Wait for it, or choose another --out."
        ) from None
    except OSError as error:
        raise FarmError(
            f"cannot write to {path} ({error.strerror}). Choose another folder with --out."
        ) from None
    with lock:
        yield


def create_run(path: Path, facts: dict[str, Any], samples: pa.Table) -> None:
    write_parquet(path / "samples.parquet", samples)
    for name, schema in SCHEMAS.items():
        write_parquet(_part(path / name, 0), schema.empty_table())
    write_json(path / "run.json", {"format_version": FORMAT_VERSION, **facts})


def write_parquet(path: Path, table: pa.Table) -> None:
    # Probabilities seldom repeat, and looking for repeats would take most of the time.
    repeating = [field.name for field in table.schema if not pa.types.is_list(field.type)]
    with replacing(path) as draft:
        pq.write_table(table, draft, compression="zstd", use_dictionary=repeating)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False) + "\n")


class Writer:
    """Adds finished trials to a run folder that the caller has `locked`."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self._stored = set(folder.committed(["trial_id"])["trial_id"].to_pylist())
        self._waiting: dict[str, Record] = {}
        self._flushed = -FLUSH_SECONDS
        # A crash can leave drafts, and the curves and predictions of trials that it did not commit.
        for draft in [*folder.path.glob(".*.draft"), *folder.path.glob("*/.*.draft")]:
            draft.unlink()
        for name in ("curves", "predictions"):
            self._drop(name, self._stored, invert=True)

    def add(self, record: Record) -> None:
        """Queue a trial. It replaces any stored trial with the same id."""
        self._waiting[record.trial_id] = record

    def flush_if_due(self) -> list[Record]:
        return self.flush() if time.monotonic() - self._flushed >= FLUSH_SECONDS else []

    def flush(self) -> list[Record]:
        """Commit the queued trials, and return them."""
        records = list(self._waiting.values())
        if not records:
            return []
        if replaced := self._stored.intersection(self._waiting):
            for name in reversed(SCHEMAS):
                self._drop(name, replaced)
        # From here on they count as stored, so that a flush after an interrupted one doubles nothing.
        self._stored.update(self._waiting)
        for name, tables in tables_of(records).items():
            self._append(name, tables)
        self._waiting.clear()
        self._flushed = time.monotonic()
        return records

    def update_facts(self, **facts: Any) -> None:
        self.folder.facts.update(facts)
        write_json(self.folder.path / "run.json", self.folder.facts)

    def _append(self, name: str, tables: list[pa.Table]) -> None:
        if not tables:
            return
        last = self.folder.parts(name)[-1]
        held = read_parquet(last)
        if held.nbytes < PART_BYTES:
            tables = [held, *tables]
        else:
            last = _part(last.parent, int(last.stem.removeprefix("part-")) + 1)
        write_parquet(last, pa.concat_tables(table.cast(SCHEMAS[name]) for table in tables).combine_chunks())

    def _drop(self, name: str, trial_ids: Collection[str], *, invert: bool = False) -> None:
        """Remove the rows of these trials or, inverted, of all others."""
        listed = pa.array(list(trial_ids), pa.string())
        for part in self.folder.parts(name):
            among = pc.is_in(read_parquet(part, ["trial_id"])["trial_id"], listed)
            keep = among if invert else pc.invert(among)
            if pc.any(pc.invert(keep)).as_py():
                write_parquet(part, read_parquet(part).filter(keep))


def _part(folder: Path, number: int) -> Path:
    return folder / f"part-{number:05}.parquet"
