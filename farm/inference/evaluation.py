"""`farm evaluate`: a model's scores on a labelled data set that it has not seen."""

import zipfile
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from farm.analysis.details import class_table, named_confusion
from farm.analysis.threshold import estimates_at
from farm.analysis.truth import Truth, numbered, numbered_patients, tally
from farm.cache import Cache
from farm.data.copies.signatures import Signatures, find_originals
from farm.data.dataset import describe, describe_depth, grouping
from farm.data.listing import Entry, counted, some
from farm.data.recognition import is_spec, recognise
from farm.data.selection import select
from farm.data.survey import Survey, list_data, survey
from farm.errors import FarmError
from farm.inference.manifest import SIGNATURES, Manifest
from farm.inference.matching import match_classes
from farm.inference.model import Model, ModelLike, Warnings, load_model
from farm.inference.reading import Levels, Reader
from farm.inference.sources import Item
from farm.progress import Progress
from farm.spec.data import LAYOUTS, DataSpec, SplitSpec
from farm.spec.loading import Overrides, PathLike, read_spec
from farm.spec.source import Source

if TYPE_CHECKING:
    import pandas as pd

COPY, SAME_PATIENT = "copy of a training image", "same patient as a copy"
IGNORED, UNREADABLE = "ignored class", "unreadable"


@dataclass(frozen=True)
class Evaluation:
    scores: pd.DataFrame  # `score`, `score_low` and `score_high`, by metric
    per_class: pd.DataFrame
    confusion: pd.DataFrame  # a row for each true class, and a column for each answer
    # As `Model.predict` gives, with `truth`, the reason if the image is `left_out`, and for a copy the
    # `sample_id` in the model's run that it is a `copy_of`.
    predictions: pd.DataFrame
    notes: tuple[str, ...]
    complete: bool  # False if images could not be read, and the spec did not allow for that

    @property
    def copies(self) -> pd.DataFrame:
        return self.predictions.loc[self.predictions["left_out"] == COPY, ["path", "truth", "copy_of"]]


@dataclass(frozen=True)
class Labelled:
    """A data set as the user named it."""

    section: DataSpec
    notes: tuple[str, ...] = ()
    spec: Source | None = None

    @classmethod
    def of(cls, data: PathLike, overrides: Overrides = ()) -> Labelled:
        if not is_spec(data):
            if overrides:
                raise FarmError(f"--set changes a spec, and {data} is not one. farm init writes one.")
            found = recognise(Path(data))
            return cls(found.data, found.notes)
        # A spec that is written only for this needs no searches.
        stand_in = {"searches": {"unused": {"model": "vanilla"}}}
        changes = (
            {**overrides, **stand_in}
            if isinstance(overrides, Mapping)
            else [
                *([overrides] if isinstance(overrides, str) else overrides),
                "searches={unused: {model: vanilla}}",
            ]
        )
        spec, source = read_spec(data, overrides=changes)
        return cls(spec.data, spec=source)


def evaluate(
    model: ModelLike,
    data: PathLike | Labelled,
    *,
    classes: Mapping[str, str] | None = None,
    ignore: Iterable[str] = (),
    overrides: Overrides = (),
    levels: Levels | None = None,
    progress: Progress | None = None,
) -> Evaluation:
    """Score a model on every image of a data set, apart from copies of its training images.

    Args:
        data: A spec, of which only `data` is read, or the data itself.
        classes: For each class of the data that the model names otherwise, the model's name.
        ignore: Classes of the data to leave out.
        overrides: Changes to the spec, as for a sweep.
        levels: The values of 16-bit images that are black and white, if not as in training.
        progress: Told about slow steps and doubts. Without it, doubts are Python warnings.
    """
    progress, cache = progress or Warnings(), Cache.default()
    given = data if isinstance(data, Labelled) else Labelled.of(data, overrides)
    model = load_model(model, progress=progress)
    manifest = model.manifest
    levels = Reader(manifest, levels or given.section.levels).levels  # checked before they scale any image
    section = given.section.model_copy(update={"max_side": manifest.decoding.max_side})
    layout = LAYOUTS.get(section.layout)
    if layout and "crop" in layout.settings and "crop" not in section.model_fields_set:
        section = section.model_copy(update={"crop": manifest.crop})
    with given.spec.locating() if given.spec else nullcontext():
        # Class names are settled first, as reading the images may take minutes.
        labels = {entry.label for entry in select(list_data(section, cache, Progress()).entries, section)}
        merged = {new: list(olds) for new, olds in section.merges.items()} == manifest.merges
        ignore = [ignore] if isinstance(ignore, str) else ignore
        names = match_classes(labels, manifest, classes or {}, ignore, merged=merged)
        found = survey(section, SplitSpec(), cache, progress, strict=False)
    notes = [*given.notes, *found.listing.notes, f"The data has {describe(found.entries)}"]
    notes += [
        f"Its class {old!r} is the model's {new!r}." for old, new in sorted(names.items()) if old != new
    ]
    if manifest.crop:
        given_as = "as the data is here" if section.crop else "and this data is taken as it is, uncropped"
        notes.append(f"The model was trained on crops around lesions, {given_as}.")
    if levels or manifest.any_deep:
        scale = levels or (manifest.decoding.black, manifest.decoding.white)
        found = replace(found, images=replace(found.images, levels=scale))
    elif len(found.images.deep):
        levels = found.images.decoding.black, found.images.decoding.white
        notes += describe_depth(found)

    originals = _originals(model, found, progress)
    reasons = _reasons(found, names, originals)
    _require_two_classes(found.entries, reasons, names)
    items = [Item(found.listing.root / entry.path, entry.box) for entry in found.entries]
    probabilities, errors = model.run(items, levels, progress)
    reasons = [reason or (error and UNREADABLE) for reason, error in zip(reasons, errors, strict=True)]
    kept = np.array([number for number, reason in enumerate(reasons) if not reason], int)
    truth = _truth(found, kept, names, manifest)

    predictions = _predictions(model, found, names, probabilities, errors, reasons, originals)
    notes += _findings(
        model, Counter(predictions["left_out"].dropna()), truth, [found.entries[n] for n in kept]
    )
    if len(set(originals[originals >= 0])) > manifest.trained_on / 2:
        notes.append(
            "NOT EXTERNAL: this data holds most of the model's training images. The rest are likely its "
            "sealed test, and the run does not count this look at it."
        )
    return Evaluation(
        *_tables(model, truth, probabilities[kept]),
        predictions,
        tuple(notes),
        complete=section.skip_unreadable or not (found.unreadable or any(errors)),
    )


def _originals(model: Model, found: Survey, progress: Progress) -> np.ndarray:
    """For each image, the training sample that it or one of its copies repeats, or -1."""
    if SIGNATURES not in model.manifest.files:
        return np.full(len(found.entries), -1)
    try:
        known = Signatures.load(model.path / SIGNATURES)
    except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise FarmError(
            f"{model.path / SIGNATURES} is damaged ({error}). Copy or export the model again."
        ) from None
    own = find_originals(known, found.images, progress)
    of_group = np.full(len(own), -1)
    np.maximum.at(of_group, found.copies, own)
    return np.where(own >= 0, own, of_group[found.copies])


def _reasons(found: Survey, names: Mapping[str, str], originals: np.ndarray) -> list[str | None]:
    seen = np.isin(found.groups, found.groups[originals >= 0])
    return [
        IGNORED if entry.label not in names else COPY if original >= 0 else SAME_PATIENT if tied else None
        for entry, original, tied in zip(found.entries, originals, seen, strict=True)
    ]


def _require_two_classes(
    entries: Sequence[Entry], reasons: Sequence[str | None], names: Mapping[str, str]
) -> None:
    left = {names[entry.label] for entry, reason in zip(entries, reasons, strict=True) if not reason}
    if len(left) < 2:
        lost = some(f"{reason} ({count:,})" for reason, count in Counter(filter(None, reasons)).items())
        raise FarmError(
            f"{f'Only the class {left.pop()!r}' if left else 'No image'} is left to score, and scoring takes "
            f"two classes. {f'Left out: {lost}. ' * bool(lost)}Give data that the model has not trained on, "
            "or use 'farm predict'."
        )


def _truth(found: Survey, kept: np.ndarray, names: Mapping[str, str], manifest: Manifest) -> Truth:
    entries, count = [found.entries[number] for number in kept], len(manifest.classes)
    labels = np.array([manifest.classes.index(names[entry.label]) for entry in entries], np.intp)
    patients = [entry.patient for entry in entries]
    return Truth(
        labels,
        count,
        manifest.positive_index,
        numbered(found.groups[kept]),
        numbered_patients(patients) if any(patients) else None,
        absent=tuple(sorted(set(range(count)) - set(labels.tolist()))),
    )


def _tables(
    model: Model, truth: Truth, probabilities: np.ndarray
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    settings, tilted = model.manifest.statistics, model.scores(probabilities)
    scores, intervals = estimates_at(model.threshold, truth, probabilities, settings)
    rows = [
        {"metric": name, "score": score}
        | dict(zip(("score_low", "score_high"), intervals.get(name, (np.nan, np.nan)), strict=True))
        for name, score in scores.items()
    ]
    counts = tally(truth.labels, truth.classes, tilted.argmax(1), truth.classes)

    def frame(table: pa.Table) -> pd.DataFrame:
        return table.to_pandas().set_index(table.column_names[0])

    return (
        frame(pa.Table.from_pylist(rows)),
        frame(class_table(truth, tilted, settings, model.classes)),
        frame(named_confusion(counts, model.classes).take(truth.present)),
    )


def _predictions(
    model: Model,
    found: Survey,
    names: Mapping[str, str],
    probabilities: np.ndarray,
    errors: Sequence[str | None],
    reasons: Sequence[str | None],
    originals: np.ndarray,
) -> pd.DataFrame:
    """The images that were read, and then those that could not be."""
    import pandas as pd

    lost, entries = found.unreadable, found.entries
    table = model.table(
        [*(entry.path for entry in entries), *lost],
        np.pad(probabilities, ((0, len(lost)), (0, 0)), constant_values=np.nan),
        [*errors, *lost.values()],
    )
    table.insert(1, "truth", [names.get(entry.label, entry.label) for entry in entries] + [None] * len(lost))
    table["left_out"] = [*reasons, *[UNREADABLE] * len(lost)]
    copied = [each if each >= 0 else None for each in originals.tolist()]
    table["copy_of"] = pd.array(copied + [None] * len(lost), "Int64")
    return table


def _findings(model: Model, left_out: Counter[str], truth: Truth, scored: Sequence[Entry]) -> list[str]:
    manifest, lines = model.manifest, []
    if SIGNATURES not in manifest.files:
        lines.append(
            "COPIES NOT CHECKED: the model has no signatures, so training images may be among these."
        )
    elif not left_out[COPY]:
        lines.append("No image was found to be a copy of a training image.")
    kinds = {
        COPY: "copies of training images",
        SAME_PATIENT: "images of the same patients as those copies",
        IGNORED: "images of ignored classes",
        UNREADABLE: "images that cannot be read",
    }
    lines += [
        f"Left out {counted(left_out[kind], words)}." for kind, words in kinds.items() if left_out[kind]
    ]
    judged = (
        f"{manifest.positive} is the positive class" if manifest.positive else "metrics are macro averages"
    )
    lines.append(f"Scores are of {counted(len(scored), 'images')} ({grouping(scored)}); {judged}.")
    if truth.absent:
        lines.append(
            f"The data lacks {some((repr(manifest.classes[label]) for label in truth.absent), 10)}. Such an "
            "answer counts as wrong, and the averages are over the other classes."
        )
    return [*lines, manifest.rule, *[manifest.leak_warning] * bool(manifest.leaks)]
