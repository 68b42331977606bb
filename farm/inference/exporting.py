"""`farm export`: a row of the leaderboard as a folder that stands alone."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from farm.analysis.details import find_row
from farm.analysis.evidence import Evidence
from farm.analysis.sealed import answers
from farm.analysis.threshold import estimates_at, fit_threshold
from farm.cache import file_digest
from farm.data.copies.signatures import Signatures
from farm.data.dataset import Dataset
from farm.data.listing import refuse_inside, some
from farm.errors import FarmError
from farm.inference.card import Origin, model_card
from farm.inference.manifest import CARD, FORMAT_VERSION, SIGNATURES, Manifest, Scores
from farm.inference.model import Warnings
from farm.progress import Progress
from farm.reporting.wording import setting
from farm.run import RunLike, TrialName, load_run
from farm.search.opening import task_of, versions
from farm.search.reopening import dataset_of_run, reopened
from farm.spec.data import DataSpec
from farm.spec.loading import PathLike, read_spec
from farm.store import models
from farm.store.folder import RunFolder
from farm.store.writer import write_json, write_text


@dataclass(frozen=True)
class Export:
    path: Path
    manifest: Manifest
    origin: Origin

    def __fspath__(self) -> str:
        return str(self.path)


def export(
    run: RunLike,
    out: PathLike,
    *,
    trial: TrialName = None,
    sensitivity: float | None = None,
    all_data: bool = False,
    signatures: bool = True,
    data: PathLike | None = None,
    address: str | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> Export:
    """Write a model that `load_model` can use anywhere. The result can be used as its path.

    Args:
        trial: An id, a rank or an ensemble's name. By default, the model that the sealed test scored.
        sensitivity: Fit a threshold that reaches this on the held-out predictions. For two classes.
        all_data: Refit on the sealed images too, which leaves the model untested.
        signatures: Keep what `evaluate` needs to know copies of the training images.
        data: The images, if they have moved.
        address: A running Ray cluster, for a refit.
        force: Replace an earlier export.
        progress: Told about slow steps and doubts. Without it, doubts are Python warnings.
    """
    folder, out, progress = load_run(run).folder, Path(out).expanduser(), progress or Warnings()
    source = read_spec(folder.path / "spec.yaml", data)[0].data
    _check_place(out, folder, source, force=force)
    trial_id = _scored_row(folder, progress) if trial is None else find_row(folder, trial)
    evidence = Evidence.of(folder)
    held_out = evidence.read([trial_id])[0]
    threshold = None if sensitivity is None else _threshold(evidence, held_out, sensitivity)
    task = task_of(folder)
    all_data = all_data and len(task.sealed) > 0  # with no test set, the final model has seen it all
    must_refit = all_data or not models.has_model(folder, trial_id)
    dataset = _dataset(folder, source, data, progress, must_refit) if signatures or must_refit else None

    with _drafting(out) as draft:
        if dataset and must_refit:
            with reopened(folder, dataset, progress, address) as finisher:
                find_row(folder, trial_id)  # opening the run may have set it aside as outdated
                if all_data:
                    finisher.refit_on_everything(trial_id, draft)
                else:
                    finisher.final_model(trial_id)
        if not all_data:
            shutil.copytree(models.model_path(folder, trial_id), draft, ignore=shutil.ignore_patterns(".*"))
        trained = np.arange(len(task.fold)) if all_data else task.split(task.folds)[0]
        if dataset and signatures:
            Signatures.of(dataset.images, trained, progress).save(draft / SIGNATURES)
        look = None if all_data else models.look_at(folder, trial_id)
        manifest = Manifest.model_validate(
            _without_paths(models.read_manifest(draft))
            | {
                "format_version": FORMAT_VERSION,
                "merges": source.merges,
                "crop": source.crop,
                "threshold": threshold,
                "sensitivity": sensitivity,
                "held_out": _scores(evidence, held_out, threshold),
                "test": _scores(*answers(folder, look, trial_id), threshold) if look else None,
                "statistics": evidence.settings,
                "versions": folder.facts["versions"] | (versions() if must_refit else {}),
                "files": _digests(draft),
            }
        )
        origin = Origin(folder, source, trained, look, all_data)
        write_json(draft / models.MANIFEST, manifest.model_dump(mode="json"))
        write_text(draft / CARD, model_card(manifest, origin))
        # A refit may take hours, and whatever has come to `out` meanwhile is about to be deleted.
        _check_place(out, folder, source, force=force)
    return Export(out, manifest, origin)


def _check_place(out: Path, folder: RunFolder, source: DataSpec, *, force: bool) -> None:
    if source.path:
        refuse_inside(out, source.path, "Choose another --out.")
    if out.resolve().is_relative_to((folder.path / "models").resolve()):
        raise FarmError(f"{out} is among the run's own models. Choose another --out.")
    if Path.cwd().is_relative_to(out.resolve()):
        raise FarmError(f"{out} holds the current folder. Give --out a new folder for the model.")
    if not os.path.lexists(out) or (out.is_dir() and not any(out.iterdir())):
        return
    try:
        ours = {*Manifest.read(out).files, models.MANIFEST, CARD}
    except FarmError:
        raise FarmError(f"{out} exists and is not an exported model. Choose another --out.") from None
    if not force:
        raise FarmError(f"{out} already holds a model. Choose another --out, or replace it with --force.")
    if others := sorted(set(_files(out)) - ours):
        raise FarmError(f"{out} also holds {some(others)}, which farm did not export. Move that away first.")


def _scored_row(folder: RunFolder, progress: Progress) -> str:
    """The winner, unless only other rows were tested. Then the best ranked, whatever the test said."""
    winner = find_row(folder)
    tested = set(folder.table("test_predictions", ["trial_id"])["trial_id"].to_pylist())
    ranked = folder.table("leaderboard", ["trial_id"])["trial_id"].to_pylist()
    chosen = next((each for each in ranked if each in tested and models.look_at(folder, each)), winner)
    if chosen != winner:
        progress.note(
            f"Exporting {chosen}, which the sealed test scored. {winner} now ranks first, but is not "
            "tested: 'farm test' scores it, and --trial 1 exports it as it is."
        )
    return chosen


def _threshold(evidence: Evidence, held_out: np.ndarray, sensitivity: float) -> float:
    if evidence.truth.positive is None:
        raise FarmError(
            f"A threshold needs two classes, and this run has {evidence.truth.classes}. Leave out "
            "--sensitivity, or sweep again with the classes merged by data.classes."
        )
    if not 0 < sensitivity <= 1:
        raise FarmError(f"A sensitivity is above 0 and at most 1, such as 0.95, not {sensitivity:g}.")
    return fit_threshold(evidence.truth, held_out, sensitivity)


def _dataset(
    folder: RunFolder, source: DataSpec, data: PathLike | None, progress: Progress, must_refit: bool
) -> Dataset:
    cure = "Say where the run's own images are with --data PATH"
    if not must_refit:
        cure += ", or pass --no-signatures: 'farm evaluate' then cannot tell their copies from new images"
    if source.path and not source.path.exists():
        raise FarmError(f"The run's images are not at {source.path}. {cure}.")
    try:
        return dataset_of_run(folder, data, progress)
    except FarmError as error:
        # A sweep's cure for changed data is another --out, which here names the model.
        cause = str(error).partition(" Its scores would not be comparable.")[0]
        raise FarmError(f"{cause} {cure}.") from None


def _scores(evidence: Evidence, probabilities: np.ndarray, threshold: float | None) -> Scores:
    scores, intervals = estimates_at(threshold, evidence.truth, probabilities, evidence.settings)
    return Scores(images=len(probabilities), scores=scores, intervals=intervals)


def _without_paths(saved: dict[str, Any]) -> dict[str, Any]:
    for member in saved["members"]:
        for path, value in member["config"].items():
            if path.startswith("backbone."):
                member["config"][path] = setting(path, value)
    return saved


def _files(folder: Path) -> list[str]:
    return sorted(file.relative_to(folder).as_posix() for file in folder.rglob("*") if not file.is_dir())


def _digests(folder: Path) -> dict[str, str]:
    return {name: file_digest(folder / name) for name in _files(folder) if name != models.MANIFEST}


@contextmanager
def _drafting(out: Path) -> Iterator[Path]:
    """Yield the place for a folder that then replaces `out`, whole or not at all."""
    target = out.resolve()
    scratch = target.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        scratch.mkdir(parents=True)
    except OSError as error:
        raise FarmError(f"Cannot write {out} ({error.strerror}). Choose another --out.") from None
    try:
        yield scratch / "new"
        with suppress(FileNotFoundError):
            target.rename(scratch / "old")
        (scratch / "new").rename(target)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
