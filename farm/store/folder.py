"""Reading a run folder. It is safe while a sweep writes to it."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from farm.errors import FarmError, unknown
from farm.spec.leaks import leak_warning
from farm.store.schema import FORMAT_VERSION, SCHEMAS, TEST_PREDICTIONS

TABLES = ("leaderboard", "samples", *SCHEMAS, "test_predictions")
ENSEMBLE_PREDICTIONS = "predictions/ensembles.parquet"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        if not (path / "run.json").is_file():
            beside = [
                *path.parent.glob("*/run.json"),
                *path.glob("*/run.json"),
                *Path("runs").glob("*/run.json"),
            ]
            raise FarmError(
                unknown("run folder", str(path), [str(file.parent) for file in beside])
                + " A run folder is made by 'farm sweep', and holds run.json."
            )
        if self.facts["format_version"] > FORMAT_VERSION:
            raise FarmError(
                f"{path} has format version {self.facts['format_version']}, and this farm reads up to "
                f"{FORMAT_VERSION}. Upgrade farm."
            )

    @cached_property
    def facts(self) -> dict[str, Any]:
        """The contents of `run.json`."""
        return _read_json(self.path / "run.json")

    @property
    def steering_folds(self) -> int:
        """How many folds, from the first, pruning or a sampler has ever looked at."""
        return self.facts.get("steering_folds", 0)

    @property
    def leak_warning(self) -> str:
        """What each output of this run must say if its spec asked for leaks. Otherwise it is empty."""
        return leak_warning(self.facts.get("leaks", ()))

    def summary(self) -> dict[str, Any]:
        """The contents of `summary.json`, read afresh."""
        return _read_json(self.path / "summary.json")

    def table(self, name: str, columns: list[str] | None = None) -> pa.Table:
        """One of `TABLES`. Trials that were never committed, or are outdated, are left out."""
        if name == "test_predictions" and not (self.path / f"{name}.parquet").exists():
            return pa.Table.from_batches([], TEST_PREDICTIONS).select(columns or TEST_PREDICTIONS.names)
        if name not in SCHEMAS:
            return read_parquet(self.path / f"{name}.parquet", columns)
        if name == "trials" and not self.facts.get("outdated"):
            return self.committed(columns)
        import pyarrow.compute as pc

        current = self.committed(["trial_id"])["trial_id"]
        if outdated := self.facts.get("outdated"):  # making an array from a list imports pandas
            current = current.filter(pc.invert(pc.is_in(current, pa.array(outdated))))
        table = self._joined(name, None)
        table = table.filter(pc.is_in(table["trial_id"], current))
        ensembles = [read_parquet(file).cast(table.schema) for file in self._derived(name)]
        return pa.concat_tables([table, *ensembles]).select(columns or table.column_names)

    def committed(self, columns: list[str] | None = None) -> pa.Table:
        """Every row of `trials`, outdated or not."""
        return self._joined("trials", columns)

    def files(self, name: str) -> list[Path]:
        """The parts of a table, and for `predictions` those of the ensembles too."""
        return [*self.parts(name), *self._derived(name)]

    def parts(self, name: str) -> list[Path]:
        return sorted((self.path / name).glob("part-*.parquet"))

    def _derived(self, name: str) -> list[Path]:
        file = self.path / ENSEMBLE_PREDICTIONS
        return [file] if name == "predictions" and file.exists() else []

    def _joined(self, name: str, columns: list[str] | None) -> pa.Table:
        parts = self.parts(name)
        if not parts:
            raise FarmError(f"{self.path} has lost its {name}/ folder. Restore it from a copy.")
        return pa.concat_tables(read_parquet(part, columns) for part in parts)


def read_parquet(path: Path, columns: list[str] | None = None) -> pa.Table:
    try:
        with pq.ParquetFile(path) as file:
            return file.read(columns)
    except FileNotFoundError:
        raise FarmError(f"{path} is missing. Run the sweep again, or restore it from a copy.") from None
    except (pa.ArrowInvalid, OSError) as error:
        raise FarmError(f"{path} cannot be read ({error}). Restore it from a copy.") from None


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        raise FarmError(f"{path} is missing. Run the sweep again, or restore it from a copy.") from None
    except ValueError as error:
        raise FarmError(f"{path} is damaged ({error}). Restore it from a copy.") from None
