"""Telling which of a model's classes each class of another data set is."""

import shlex
from collections.abc import Collection, Iterable, Mapping

from farm.data.listing import some, spellings
from farm.errors import FarmError, unknown
from farm.inference.manifest import Manifest


def match_classes(
    labels: Collection[str],
    manifest: Manifest,
    given: Mapping[str, str],
    ignore: Iterable[str],
    *,
    merged: bool,
) -> dict[str, str]:
    """The model's class for each label that is not ignored.

    What the user gives comes first. An equal name and the merges that the model was trained with come
    next, and must agree, unless the labels are `merged` in that way already.
    """
    ignored = {named(name, labels, "class of the data") for name in ignore}
    names = {
        named(old, labels, "class of the data"): named(new, manifest.classes, "class of the model")
        for old, new in given.items()
    }
    if both := sorted(ignored & set(names)):
        raise FarmError(f"The class {both[0]!r} is both mapped and ignored. Keep one of the two.")
    merges = {} if merged else {old: new for new, olds in manifest.merges.items() for old in olds}
    for label in sorted(set(labels) - ignored - set(names)):
        equal, old = _spelled_alike(label, manifest.classes), _spelled_alike(label, merges)
        if equal and old and merges[old] != equal:
            raise FarmError(
                f"The model has a class {equal!r}, but its training data's {old!r} was merged into "
                f"{merges[old]!r}. Say which the data's {label!r} is, with "
                f"--map {shlex.quote(f'{label}={merges[old]}')} or --map {shlex.quote(f'{label}={equal}')}."
            )
        if match := merges[old] if old else equal:
            names[label] = match
    if strange := sorted(set(labels) - ignored - set(names)):
        raise FarmError(
            f"The data has {some(map(repr, strange), 10)}, and the model knows only "
            f"{some(map(repr, manifest.classes), 20)}. Say which class each is, as in "
            f"--map {shlex.quote(f'{strange[0]}=CLASS')}, or leave it out with "
            f"--ignore {shlex.quote(strange[0])}."
        )
    return names


def named(name: object, options: Collection[str], kind: str) -> str:
    """The option that a user means by this name."""
    if (match := _spelled_alike(str(name), options)) is None:
        raise FarmError(unknown(kind, name, sorted(options)))
    return match


def _spelled_alike(name: str, options: Collection[str]) -> str | None:
    if name in options:
        return name
    plain = spellings([name, *options])
    return next((option for option in options if plain[option] == plain[name]), None)
