"""Trials' settings as columns, and as short text."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

import pyarrow as pa

from farm.store.schema import Row

BESIDE_CONFIG = {"epochs": pa.int32(), "seed": pa.int64(), "dtype": pa.string()}
_ALWAYS_NAMED = ("backbone", "classifier")


def settings_of(trial: Row) -> Row:
    """Every parameter of a trial by its path, including those that are stored beside its `config`."""
    return trial["config"] | {name: trial[name] for name in BESIDE_CONFIG if trial[name] is not None}


def varied(trials: Sequence[Row]) -> dict[str, list[str]]:
    """For each kind of model, the parameters that take more than one value."""
    values: dict[tuple[str, str], set[str]] = defaultdict(set)
    for trial in trials:
        for path, value in settings_of(trial).items():
            values[trial["model"], path].add(repr(value))
    paths: dict[str, list[str]] = defaultdict(list)
    for (model, path), seen in sorted(values.items()):
        if len(seen) > 1:
            paths[model].append(path)
    return paths


def describe(trial: Row, paths: Sequence[str]) -> str:
    """Such as `resnet18.a1_in1k logistic(C=0.1) preprocess=median`. `paths` are the varied parameters."""
    settings = settings_of(trial)
    shown = [path for path in paths if settings.get(path) not in (None, "none", [])]
    words = []
    for axis in dict.fromkeys([*_ALWAYS_NAMED, *(path.split(".")[0] for path in shown)]):
        if axis not in settings:
            continue
        inner = []
        for path in (path for path in shown if path.startswith(f"{axis}.")):
            name = path.removeprefix(f"{axis}.").removeprefix(f"{settings[axis]}.")
            value = PurePath(settings[path]).name if name == "weights" else settings[path]
            inner.append(f"{name}={as_word(value)}")
        label = "" if axis in _ALWAYS_NAMED else f"{axis}="
        words.append(label + as_word(settings[axis]) + f"({', '.join(inner)})" * bool(inner))
    return " ".join(words) or trial["model"]


def as_word(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(as_word, value))}]"
    if isinstance(value, float):
        return f"{value:.4g}"
    return str(value).lower() if isinstance(value, bool) else str(value)


def typed(values: list[Any]) -> pa.Array:
    """Numbers stay numbers beside `none`, which becomes null. Any other mix of types becomes text."""
    if any(isinstance(value, int | float) for value in values):
        values = [None if value == "none" else value for value in values]
    if any(value == [] for value in values) and not any(values):
        return pa.array(values, pa.list_(pa.int64()))
    try:
        return pa.array(values)
    except pa.ArrowInvalid, pa.ArrowTypeError:
        return pa.array(
            [value if value is None or isinstance(value, str) else json.dumps(value) for value in values]
        )
