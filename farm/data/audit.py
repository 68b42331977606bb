"""`farm audit`: what is in the data, and what is wrong with it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from farm.cache import Cache, replacing
from farm.data.contact_sheet import MOST_GROUPS, contact_sheet
from farm.data.dataset import describe, describe_depth, grouping, samples_table
from farm.data.listing import counted, refuse_inside, some, tally
from farm.data.recognition import is_spec, recognise, surveys
from farm.data.shortcuts import Shortcut, measure_shortcuts
from farm.data.survey import Survey, survey
from farm.errors import FarmError
from farm.progress import Progress
from farm.spec.data import DataSpec
from farm.spec.loading import Overrides, PathLike, load_spec

_SHOWN = 50  # names in one printed list; the tables have them all
_SUSPECT_AUC = 0.65
_TEXT, _WHOLE, _REAL, _FLAG = pa.string(), pa.int64(), pa.float64(), pa.bool_()
_MEMBER = {"path": _TEXT, "label": _TEXT, "patient": _TEXT, "given_split": _TEXT}
_COLUMNS = {
    "classes": {"label": _TEXT, "images": _WHOLE, "patients": _WHOLE, "groups": _WHOLE},
    "skipped": {"path": _TEXT, "reason": _TEXT, "unreadable": _FLAG},
    "copies": {"copy_group": _WHOLE, **_MEMBER, "conflict": _FLAG},
    "leaks": {"group": _TEXT, **_MEMBER, "dropped": _FLAG},
    "shortcuts": {"clue": _TEXT, "auc": _REAL, "balanced_accuracy": _REAL},
}


@dataclass(frozen=True)
class Audit:
    """`tables` has `images`, `classes`, `skipped`, `copies`, `leaks` and `shortcuts`, as `path` does."""

    path: Path
    tables: Mapping[str, pa.Table]
    text: str


def audit(
    source: PathLike,
    *,
    data: PathLike | None = None,
    out: PathLike | None = None,
    overrides: Overrides = (),
    progress: Progress | None = None,
) -> Audit:
    """Examine a data set, and write what is found as Parquet with a contact sheet of the copies.

    Args:
        source: A spec, the name of a bundled spec, or the data itself.
        data: Takes the place of the spec's `data.path`.
        out: The folder to write to. By default, `audits/<name>`.
        overrides: Changes to the spec, as for a sweep.
        progress: Told about slow steps.
    """
    given, progress = Path(source).expanduser(), progress or Progress()
    notes: list[str] = []
    if is_spec(source):
        spec = load_spec(source, data, overrides)
        section, folder = spec.data, _folder(out, spec.name, spec.data)
        if spec.split.leaks:
            notes.append(f"The spec is leaky ({', '.join(spec.split.leaks)}). This is the data without that.")
        with spec.source.locating():
            found = survey(
                section, spec.split.model_copy(update={"leaks": ()}), Cache.default(), progress, strict=False
            )
    else:
        if data is not None or overrides:
            raise FarmError(f"--data and --set change a spec, and {source} is not one. farm init writes one.")
        recognised = recognise(given)
        section, folder = recognised.data, _folder(out, given.resolve().stem, recognised.data)
        notes += recognised.notes
        _, found = next(surveys(recognised, Cache.default(), progress, notes))
    with progress.stage("Looking for shortcuts"):
        shortcuts = measure_shortcuts(found)
    copies = sorted(found.copy_groups(), key=lambda group: (not found.is_conflict(group), -len(group)))
    tables = _tables(found, copies, shortcuts)
    for title, table in tables.items():
        with replacing(folder / f"{title}.parquet") as draft:
            pq.write_table(table, draft)
    (folder / "copies.png").unlink(missing_ok=True)
    if copies:
        with replacing(folder / "copies.png") as draft:
            contact_sheet(found, copies).save(draft, "PNG", compress_level=3)
    sections = {
        "Data": [
            f"Layout {section.layout}.",
            *notes,
            *found.listing.notes,
            *_contents(found, tables["classes"]),
        ],
        "Images": _sizes(found),
        "Skipped files": _skipped(found),
        "Copies": _copies(found, copies),
        "Leaks across the given split": _leaks(found),
        "The label from size and colour mode alone": _shortcuts(shortcuts, tables["classes"].num_rows),
    }
    text = "\n\n".join("\n  ".join([title, *lines]) for title, lines in sections.items())
    return Audit(folder, tables, text)


def _folder(out: PathLike | None, name: str, data: DataSpec) -> Path:
    folder = Path(out or Path("audits") / name).expanduser()
    if data.path:
        refuse_inside(folder, data.path, "Pass --out with a folder elsewhere.")
    if folder.is_file():
        raise FarmError(f"{folder} is a file. Pass --out with a folder.")
    return folder


def _tables(found: Survey, copies: list[list[int]], shortcuts: list[Shortcut]) -> dict[str, pa.Table]:
    entries, index, groups, dropped = (
        found.entries,
        found.images.index,
        found.group_names(),
        set(found.leaked()),
    )

    def member(number: int) -> tuple[str | None, ...]:
        return entries[number].path, entries[number].label, entries[number].patient, entries[number].part

    members = defaultdict(list)
    for number, entry in enumerate(entries):
        members[entry.label].append(number)
    rows: dict[str, Iterable[Iterable[Any]]] = {
        "classes": (
            (
                label,
                len(own),
                len({entries[i].patient for i in own} - {None}) or None,
                len(set(found.groups[own])),
            )
            for label, own in sorted(members.items())
        ),
        "skipped": [
            *((path, reason, True) for path, reason in found.unreadable.items()),
            *((path, kind, False) for path, kind in found.listing.skipped.items()),
        ],
        "copies": (
            (number, *member(i), conflict)
            for number, group in enumerate(copies)
            for conflict in [found.is_conflict(group)]
            for i in group
        ),
        "leaks": ((groups[i], *member(i), i in dropped) for group in found.crossings() for i in group),
        "shortcuts": map(astuple, shortcuts),
    }
    measured = {
        "width": index["width"].copy(),
        "height": index["height"].copy(),
        "mode": index["mode"].astype(str),
        "grey": index["channels"] == 1,
    }
    images = samples_table(entries, groups, measured).drop_columns("sample_id")
    return {"images": images} | {
        title: pa.Table.from_pylist(
            [dict(zip(columns, row, strict=True)) for row in rows[title]], pa.schema(columns)
        )
        for title, columns in _COLUMNS.items()
    }


def _contents(found: Survey, classes: pa.Table) -> list[str]:
    sizes = np.unique(found.groups, return_counts=True)[1]
    lines = [describe(found.entries)]
    if any(entry.patient for entry in found.entries):
        patients = {row["label"]: row["patients"] or 0 for row in classes.to_pylist()}
        lines.append(f"Patients with each class: {tally(patients)}.")
    return [
        *lines,
        f"{counted(len(sizes), 'groups')} to split ({grouping(found.entries)}); "
        f"the largest has {counted(int(sizes.max()), 'images')}.",
    ]


def _sizes(found: Survey) -> list[str]:
    index = found.images.index
    order = np.argsort(index["width"].astype(int) * index["height"])
    least, middle, most = (
        f"{row['width']}×{row['height']}" for row in index[order[[0, len(order) // 2, -1]]]
    )
    sizes = len(np.unique(index["width"].astype(int) << 32 | index["height"]))
    modes = (f"{mode} {size:,}" for mode, size in Counter(index["mode"].astype(str).tolist()).most_common())
    return [
        f"{sizes:,} sizes, from {least} to {most}; the median is {middle}."
        if sizes > 1
        else f"All are {least}.",
        f"Stored as {', '.join(modes)}. {np.sum(index['channels'] == 3):,} have colour in them.",
        *describe_depth(found),
    ]


def _skipped(found: Survey) -> list[str]:
    kinds = defaultdict(list)
    for path, kind in found.listing.skipped.items():
        kinds[kind].append(path)
    lines = [f"{counted(len(paths), kind)}: {some(paths, 2)}." for kind, paths in sorted(kinds.items())]
    if found.unreadable:
        lines.append(f"{counted(len(found.unreadable), 'images')} cannot be read:")
        lines += _listed([f"{path}: {reason}" for path, reason in found.unreadable.items()], "skipped")
    return lines or ["None."]


def _copies(found: Survey, copies: list[list[int]]) -> list[str]:
    if not copies:
        return ["None found."]
    count, conflicts = sum(map(len, copies)), list(filter(found.is_conflict, copies))
    drawn = "them" if len(copies) <= MOST_GROUPS else f"the first {MOST_GROUPS}"
    names = [
        some((f"{found.entries[i].path} ({found.entries[i].label})" for i in group), 6) for group in conflicts
    ]
    return [
        f"{counted(len(copies), 'groups')} of {count:,} images in all, which leaves "
        f"{len(found.entries) - count + len(copies):,} distinct. copies.png shows {drawn}.",
        f"Labels conflict in {counted(len(conflicts), 'groups')}{':' if conflicts else '.'}",
        *_listed(names, "copies"),
    ]


def _leaks(found: Survey) -> list[str]:
    entries = found.entries
    sizes = Counter(entry.part for entry in entries if entry.part)
    if not sizes:
        return ["The data comes with no split."]
    sides = defaultdict(set)
    for entry in entries:
        sides[entry.patient].add(entry.part)
    patients = sorted(patient for patient, parts in sides.items() if patient and len(parts) > 1)
    copies = [group for group in found.copy_groups() if len({entries[i].part for i in group}) > 1]
    lines = [f"The split: {tally(sizes)}."]
    if patients:
        lines.append(
            f"On more than one side, {counted(len(patients), 'patients')}: {some(patients, _SHOWN)}."
        )
    if copies:
        lines.append(f"On more than one side, {counted(len(copies), 'groups of copies')}:")
        lines += _listed(
            [some(f"{entries[i].path} ({entries[i].part})" for i in group) for group in copies], "leaks"
        )
    dropped = len(found.leaked())
    return [
        *lines,
        f"A sweep drops {counted(dropped, 'images')} to stop this." if dropped else "Nothing crosses it.",
    ]


def _shortcuts(shortcuts: list[Shortcut], classes: int) -> list[str]:
    if not shortcuts:
        return ["Not measured: it takes two classes, each with two groups."]
    lines = [f"{s.clue}: AUC {s.auc:.2f}, balanced accuracy {s.balanced_accuracy:.2f}" for s in shortcuts]
    lines.append(f"chance: AUC 0.50, balanced accuracy {1 / classes:.2f}")
    if max(shortcut.auc for shortcut in shortcuts) >= _SUSPECT_AUC:
        lines.append(
            "How the files were saved tells the classes apart. A model may learn that, not the disease."
        )
    return lines


def _listed(items: list[str], table: str) -> list[str]:
    more = [f"and {len(items) - _SHOWN:,} more, in {table}.parquet"] * (len(items) > _SHOWN)
    return [f"  {item}" for item in items[:_SHOWN] + more]
