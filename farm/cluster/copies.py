"""Two copies of one run, on the head and on the user's machine."""

import contextlib
import filecmp
import io
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from farm.cache import replacing
from farm.store.folder import RunFolder
from farm.store.schema import COMPLETE, SCHEMAS
from farm.store.writer import write_json, write_text

Move = Callable[[str], str]
CHECKPOINTS = "checkpoints"


def run_files(run: Path) -> Iterator[str]:
    """farm's files in a run, each before those that it vouches for, and each folder listed when it is due.

    Taken in this order from a running sweep, or written in the reverse order, they always form a valid run.
    """
    top = ["run.json", "spec.yaml", "summary.json", "leaderboard.parquet", "test_predictions.parquet"]
    yield from (name for name in [*top, "samples.parquet"] if (run / name).is_file())
    for part in (*reversed(SCHEMAS), "models", CHECKPOINTS, "logs"):
        for folder, _, names in os.walk(run / part):
            inside = Path(folder).relative_to(run)
            yield from (str(inside / name) for name in sorted(names) if not name.startswith("."))


def take_snapshot(run: Path, to: Path, *, checkpoints: bool) -> None:
    """A run's files are replaced and never changed, so a second link to one keeps it as it is."""
    shutil.rmtree(to, ignore_errors=True)
    for name in run_files(run):
        if name.startswith(CHECKPOINTS) and not checkpoints:
            continue
        (to / name).parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileNotFoundError):
            try:
                os.link(run / name, to / name)
            except OSError:  # a file system without links
                shutil.copy2(run / name, to / name)


def continues(newer: Path, older: Path) -> bool:
    """Whether `newer` can take the place of `older` and lose no trial and no look at the test."""
    if not (older / "run.json").exists():
        return True
    new, old = RunFolder(newer), RunFolder(older)
    if any(new.facts.get(name) != old.facts.get(name) for name in ("created", "data_fingerprint", "split")):
        return False
    columns = ["trial_id", "status", "finished"]
    kept = {row["trial_id"]: row for row in new.committed(columns).to_pylist()}
    for row in old.committed(columns).to_pylist():
        # A trial that failed or was pruned may since have run again.
        if row["trial_id"] not in kept or (row["status"] == COMPLETE and kept[row["trial_id"]] != row):
            return False
    looks = old.table("test_predictions")
    return new.table("test_predictions").slice(0, len(looks)).equals(looks)


def update(run: Path, source: Path) -> None:
    """Bring a run up to a copy that `continues` it. Files that the user has put there stay."""
    names = list(run_files(source))
    for name in reversed(names):
        if not ((run / name).is_file() and filecmp.cmp(source / name, run / name, shallow=False)):
            with replacing(run / name) as draft:
                shutil.copyfile(source / name, draft)
    for name in set(run_files(run)).difference(names):
        if Path(name).parts[0] in (*SCHEMAS, CHECKPOINTS) and name.endswith((".parquet", ".safetensors")):
            (run / name).unlink()


def relocate(run: Path, move: Move) -> None:
    """Rewrite the paths that a run holds of its data and its weights files."""
    facts = RunFolder(run).facts
    if "weights_files" in facts:
        write_json(run / "run.json", facts | {"weights_files": _moved(facts["weights_files"], move)})
    if (spec := run / "spec.yaml").exists():
        write_text(spec, moved_spec(spec.read_text(encoding="utf-8"), move))


def moved_spec(spec: str, move: Move) -> str:
    text = io.StringIO()
    YAML().dump(_moved(YAML().load(spec), move), text)
    return text.getvalue()


def _moved(value: Any, move: Move) -> Any:
    if isinstance(value, dict):
        return {name: _moved(each, move) for name, each in value.items()}
    if isinstance(value, list):
        return [_moved(each, move) for each in value]
    return move(value) if isinstance(value, str) else value
