"""Making a run folder for a spec and its data, or checking that an existing one is theirs."""

import platform
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import pyarrow as pa

from farm.data.dataset import Dataset
from farm.data.split import SEALED, assign_folds
from farm.errors import FarmError
from farm.progress import Progress
from farm.spec.data import SplitSpec
from farm.spec.leaks import IGNORE_GROUPS
from farm.spec.loading import Spec
from farm.store.folder import RunFolder
from farm.store.writer import Writer, create_run, write_text
from farm.training.task import Task

PACKAGES = [
    "tunefarm",
    "ray",
    "optuna",
    "torch",
    "timm",
    "scikit-learn",
    "lightgbm",
    "xgboost",
    "xgboost-cpu",
    "numpy",
    "pyarrow",
    "pillow",
    "opencv-python-headless",
]


def open_run(path: Path, spec: Spec, dataset: Dataset, progress: Progress) -> Writer:
    """The caller holds the folder's lock."""
    if not (path / "run.json").exists():
        _create(path, spec, dataset)
    folder = RunFolder(path)
    check_run(folder, spec.split, dataset)
    for note in filter(None, [*folder.facts["split_notes"], folder.leak_warning]):
        progress.note(note)
    writer = Writer(folder)
    writer.update_facts(
        name=spec.name,
        metric=spec.metric,
        ensembles={
            name: row.model_dump(mode="json", exclude_defaults=True) for name, row in spec.ensembles.items()
        },
        statistics=spec.statistics.model_dump(mode="json", exclude_defaults=True),
    )
    write_text(path / "spec.yaml", spec.to_yaml())
    return writer


def task_of(folder: RunFolder) -> Task:
    facts = folder.facts
    return Task.of(folder.table("samples"), tuple(facts["classes"]), facts["positive"], facts["leaks"])


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for name in PACKAGES:
        try:
            found[name] = version(name)
        except PackageNotFoundError:  # only one build of xgboost is installed
            continue
    return found


def _create(path: Path, spec: Spec, dataset: Dataset) -> None:
    folds = assign_folds(dataset, spec.split)
    fold = pa.array(folds.fold, pa.int32(), mask=folds.fold == SEALED)
    facts = {
        "name": spec.name,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "metric": spec.metric,
        "classes": dataset.classes,
        "positive": dataset.positive,
        "data_fingerprint": dataset.fingerprint,
        "grouping": "nothing grouped" if IGNORE_GROUPS in spec.split.leaks else dataset.grouping,
        "leaks": spec.split.leaks,
        "data_notes": dataset.notes,
        "split": spec.split.model_dump(mode="json"),
        "split_notes": folds.notes,
        "versions": versions(),
    }
    create_run(path, facts, dataset.samples.add_column(4, "fold", fold))


def check_run(folder: RunFolder, split: SplitSpec, dataset: Dataset) -> None:
    facts, cure = folder.facts, "Its scores would not be comparable. Start another run with --out."
    if facts["data_fingerprint"] != dataset.fingerprint:
        before, now = (
            set(table["path"].to_pylist()) for table in (folder.table("samples", ["path"]), dataset.samples)
        )
        change = f"{len(now - before):,} images are new and {len(before - now):,} are gone"
        raise FarmError(
            f"{folder.path} was made from other data: "
            f"{change if before != now else 'pixels, labels or patients have changed'}. {cure}"
        )
    stored = SplitSpec.model_validate(facts["split"])
    for name in SplitSpec.model_fields:
        if (was := getattr(stored, name)) != (asked := getattr(split, name)):
            raise FarmError(f"{folder.path} was made with split.{name}: {was}, not {asked}. {cure}")
    if facts["positive"] != dataset.positive:
        raise FarmError(f"{folder.path} has {facts['positive']!r} as its positive class. {cure}")
