"""Which of the listed images a spec asks for, and under which class names."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from farm.data.listing import Entry, some
from farm.errors import FarmError, SettingError, unknown
from farm.spec.data import DataSpec, Subsample


def select(entries: list[Entry], data: DataSpec) -> list[Entry]:
    for column, wanted in (data.where or {}).items():
        values = column_values(entries, column, ("data", "where", column))
        kept = {_match("value", value, set(values), ("data", "where", column)) for value in wanted}
        entries = [entry for entry, value in zip(entries, values, strict=True) if value in kept]
    if data.merges:
        labels = {entry.label for entry in entries}
        names: dict[str, str] = {}
        for new, olds in data.merges.items():
            for old in olds:
                label = _match("class", old, labels, ("data", "classes"))
                if names.setdefault(label, new) != new:
                    raise SettingError(("data", "classes"), f"{label!r} is named twice.")
        entries = [
            entry if names[entry.label] == entry.label else replace(entry, label=names[entry.label])
            for entry in entries
            if entry.label in names
        ]
    return _subsample(entries, data.subsample) if data.subsample else entries


def column_values(entries: Sequence[Entry], column: str, key: tuple[str, ...]) -> list[str]:
    """A column as text, empty where it has no value. `key` is the setting that names it."""
    column = _match("column", column, entries[0].columns, key)
    values = (entry.columns[column] for entry in entries)
    return [
        "" if value is None else f"{value:.15g}" if isinstance(value, float) else str(value)
        for value in values
    ]


def positive_class(classes: Sequence[str], data: DataSpec, own: str | None) -> tuple[str | None, list[str]]:
    """The positive class of two, and a note if it was assumed. `own` is the layout's."""
    key = ("data", "positive")
    if len(classes) < 2:
        raise FarmError(f"Only one class is left ({some(classes)}), and classifying takes at least two.")
    if len(classes) > 2:
        if data.positive is not None:
            raise SettingError(
                key, f"has no effect with {len(classes)} classes. Remove it, or keep two with data.classes."
            )
        return None, []
    if data.positive is not None:
        return _match("class", data.positive, classes, key), []
    for usual in (own, "malignant", "1"):
        for name in classes:
            if [old.casefold() for old in data.merges.get(name, ())] == [usual] or name.casefold() == usual:
                return name, [f"The positive class is taken to be {name!r}; data.positive changes it."]
    raise SettingError(
        key,
        f"which of {classes[0]!r} and {classes[1]!r} is the positive class? Sensitivity depends on it. "
        "Add positive: NAME under data.",
    )


def _match(kind: str, name: str, valid: Iterable[str], key: tuple[str, ...]) -> str:
    options = sorted(valid)
    for option in [name] if name in options else options:
        if option.casefold() == name.strip().casefold():
            return option
    raise SettingError(key, unknown(kind, name, options) + ("" if options else " This data has none."))


def _subsample(entries: list[Entry], subsample: Subsample) -> list[Entry]:
    members = defaultdict(list)
    for number, entry in enumerate(entries):
        members[entry.label].append(number)
    labels = sorted(members)
    sizes = np.array([len(members[label]) for label in labels])
    if subsample.per_class:
        quotas = np.full(len(labels), subsample.per_class)
        if subsample.per_class > sizes.min():
            raise SettingError(
                ("data", "subsample"),
                f"class {labels[sizes.argmin()]!r} has only {sizes.min():,} images. Ask for no more.",
            )
    else:
        quotas = apportion(subsample.total or 0, sizes)
        if quotas.sum() > len(entries):
            raise SettingError(
                ("data", "subsample"), f"there are only {len(entries):,} images. Ask for fewer."
            )
        if not quotas.all():
            raise SettingError(
                ("data", "subsample"),
                f"leaves no image of class {labels[quotas.argmin()]!r}. Ask for more, or use per_class.",
            )
    random = np.random.default_rng(subsample.seed)
    drawn = [random.permutation(members[label])[:quota] for label, quota in zip(labels, quotas, strict=True)]
    return [entries[number] for number in np.sort(np.concatenate(drawn))]


def apportion(total: int, weights: np.ndarray) -> np.ndarray:
    """Whole numbers that add up to `total`, in proportion to `weights`, by largest remainder."""
    exact = total * weights / weights.sum()
    whole = exact.astype(int)
    whole[np.argsort(whole - exact, kind="stable")[: total - whole.sum()]] += 1
    return whole
