"""`farm init`: a first spec for a user's data, checked against that data."""

import json
import os
import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from farm.cache import Cache, replacing
from farm.data.dataset import GIVEN, Dataset, dataset_of
from farm.data.listing import refuse_inside, some
from farm.data.recognition import Recognised, abandoned, recognise, surveys
from farm.data.selection import positive_class
from farm.data.split import Folds, assign_folds
from farm.data.survey import Survey, survey
from farm.errors import FarmError, SettingError
from farm.progress import Progress
from farm.spec.data import LAYOUTS, DataSpec, SplitSpec

_NEGATIVE = re.compile(r"benign|normal|healthy|control|neg(ative)?|no|false|b|n|0|(no|non|not)[ _-].*", re.I)
_SPLITS: tuple[dict[str, object], ...] = (
    {},
    {"folds": 4},
    {"folds": 3},
    {"folds": 2},
    {"folds": 2, "test": 0.0},
)

_SEARCHES = """\
metric: auc
searches:
  frozen:                # pretrained networks as fixed feature extractors; quick on a CPU
    model: features
    scheduler: none      # every trial runs to the end; asha stops poor ones early in a large search
    space:               # a list is a choice, and every combination is tried; farm parts lists them
      backbone: [mobilenetv2_100.ra_in1k, resnet18.a1_in1k]
      image_size: {size}
{preprocess}      classifier:
        logistic: {{C: [0.001, 0.01, 0.1]}}
        lightgbm: {{}}
# tuned:                 # fine-tuning is slower and often better; turn each leading # into a space
#   model: finetune
#   sampler: tpe
#   trials: 8
#   epochs: 8
#   space:
#     backbone: mobilenetv2_100.ra_in1k
#     image_size: {size}
#     optimizer: [adam, nadam]
#     lr: {{low: 1e-4, high: 3e-3, log: true}}
"""


@dataclass(frozen=True)
class Starter:
    path: Path  # the spec that was written
    layout: str
    notes: tuple[str, ...]


def init(
    data: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str] | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> Starter:
    """Recognise the layout of `data`, and write a commented spec for it.

    Args:
        data: A folder, a table of labels or a MedMNIST file.
        out: The spec's file. By default it is named after the data, in the current folder.
        force: Replace that file if it exists.
        progress: Told about slow steps.
    """
    recognised = recognise(Path(data))
    root = recognised.data.path or Path(data)
    name = re.sub(r"\W+", "_", root.stem if root.is_file() else root.name).strip("_").lower() or "data"
    file = Path(out or f"{name}.yaml").expanduser()
    refuse_inside(file, root, "Pass --out with a file elsewhere, or run farm from another folder.")
    if file.is_dir() or (file.exists() and not force):
        raise FarmError(f"{file} exists. Name another file with --out{', or add --force' * file.is_file()}.")
    layout = recognised.data.layout
    notes = [f"Layout {layout}: {LAYOUTS[layout].help}.", *recognised.notes]
    spec, split, dataset, folds = _settle(recognised, Cache.default(), progress or Progress(), notes)
    size = int(np.median(np.maximum(dataset.images.index["width"], dataset.images.index["height"])))
    mammograms = "      preprocess: {steps: [remove_labels, crop_breast, clahe]}\n"
    lines = [
        "# A first spec, written by farm init. Run it with farm sweep. Relative paths start from this file.",
        f"name: {_quoted(name)}",
        *_data_lines(spec, dataset, file.resolve().parent),
        *_split_lines(split, GIVEN in dataset.samples.column_names),
        _SEARCHES.format(
            size=min(max(-(-size // 32) * 32, 64), 224),
            preprocess=mammograms * (spec.layout in ("mias", "cbis-ddsm")),
        ),
    ]
    with replacing(file) as draft:
        draft.write_text("\n".join(lines), encoding="utf-8")
    notes += [*dataset.notes, *folds.notes, f"Grouping: {dataset.grouping}."]
    notes += [f"The positive class is a guess: {spec.positive!r}. Check it."] if spec.positive else []
    return Starter(file, spec.layout, tuple(notes))


def _settle(
    recognised: Recognised, cache: Cache, progress: Progress, notes: list[str]
) -> tuple[DataSpec, SplitSpec, Dataset, Folds]:
    """The settings nearest to the defaults under which the data loads and splits. `notes` says why."""
    data = recognised.data
    found = survey(data, SplitSpec(), cache, progress, strict=False)
    if far := found.images.outliers():
        data = data.model_copy(update={"levels": far.levels})
        paths = some(found.entries[number].path for number in far.images)
        notes.append(f"data.levels is a guess, which clips the extreme values in {paths}. Check it.")
    data = data.model_copy(
        update={"skip_unreadable": bool(found.unreadable), "positive": _guess(found, data)}
    )
    for source, found in surveys(replace(recognised, data=data), cache, progress, notes):
        refusals = []
        for settings in _SPLITS:
            split = source.model_copy(update=settings)
            try:
                dataset = dataset_of(found, data)
                return data, split, dataset, assign_folds(dataset, split)
            except FarmError as error:
                refusals.append(error)
        notes.append(abandoned(source, refusals[0]))
    raise refusals[-1]


def _guess(found: Survey, data: DataSpec) -> str | None:
    """A positive class, where farm would otherwise ask: not the one that sounds healthy, else the rarer."""
    sizes = Counter(entry.label for entry in found.entries)
    try:
        positive_class(sorted(sizes), data, found.listing.positive)
    except SettingError:
        return min(sorted(sizes), key=lambda name: (_NEGATIVE.fullmatch(name) is not None, sizes[name]))
    return None


def _data_lines(data: DataSpec, dataset: Dataset, folder: Path) -> list[str]:
    def place(path: Path) -> str:
        return _quoted((path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix())

    lines = ["data:", f"  path: {place(data.path or folder)}", f"  layout: {data.layout}"]
    if data.table:
        lines.append(f"  table: {place(data.table)}")
    if data.sheet:
        lines.append(f"  sheet: {_quoted(data.sheet)}")
    if data.columns:
        titles = data.columns.model_dump(exclude_none=True)
        lines.append(
            f"  columns: {{{', '.join(f'{role}: {_quoted(title)}' for role, title in titles.items())}}}"
        )
    if dataset.positive:
        remark = "a guess; " * bool(data.positive) + "sensitivity is measured on this class"
        lines.append(f"  positive: {_quoted(dataset.positive)}   # {remark}")
    else:
        lines.append(f"  # classes: [{', '.join(map(_quoted, dataset.classes[:2]))}]   # keep only these")
    if data.levels:
        lines.append(f"  levels: {list(data.levels)}   # a guess; the values that become black and white")
    if data.skip_unreadable:
        lines.append("  skip_unreadable: true   # farm audit lists them")
    if "patient" not in dataset.samples.column_names:
        lines.append(
            "  # No patient ids were found. If a patient has several images, scores will be too high."
        )
        if data.layout == "folders":
            lines.append("  # patient: '(P\\d+)_'   # finds the patient in each path")
        elif data.layout == "table":
            lines.append("  # Name their column as group under columns.")
    if "crop" in LAYOUTS[data.layout].settings:
        lines.append("  # crop: true   # lesions in place of whole images; then remove preprocess below")
    if len(dataset.samples) > 5000:
        lines.append("  # subsample: 2000   # for a quick first look")
    return lines


def _split_lines(split: SplitSpec, is_given: bool) -> list[str]:
    settings = split.model_dump(exclude_defaults=True)
    if not is_given:
        settings = {"folds": split.folds, "test": split.test, "seed": split.seed} | settings
    text = ", ".join(f"{name}: {_quoted(value)}" for name, value in settings.items())
    remark = "test is the share that is sealed away from the search"
    if is_given:
        remark = (
            "the data's own split is used; "
            + ("remove by" if split.by else "given: false")
            + " to split afresh"
        )
    return [f"split: {{{text}}}   # {remark}"]


def _quoted(value: object) -> str:
    """JSON is YAML too, and its quotes keep `no`, `007` and `a: b` as text."""
    text = json.dumps(value, ensure_ascii=False)
    return "".join(letter if letter.isprintable() else f"\\U{ord(letter):08x}" for letter in text)
