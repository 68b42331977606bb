"""Grouped, stratified folds and a sealed test set."""

import re
from dataclasses import dataclass

import numpy as np

from farm.data.dataset import GIVEN, Dataset
from farm.data.dealing import deal
from farm.data.groups import class_counts
from farm.data.listing import TEST, TRAIN, VALIDATION, counted, some
from farm.errors import SettingError
from farm.spec.data import SplitSpec

TRAIN_ONLY = -1
SEALED = -2
_OPEN = -3  # not placed yet


@dataclass(frozen=True, eq=False)
class Folds:
    fold: np.ndarray  # for each sample, the fold that holds it out, or TRAIN_ONLY, or SEALED
    notes: tuple[str, ...] = ()

    @property
    def count(self) -> int:
        """The number of folds. A split that comes with the data decides it, not `split.folds`."""
        return int(self.fold.max()) + 1


@dataclass(frozen=True, eq=False)
class _Samples:
    classes: tuple[str, ...]
    labels: np.ndarray
    groups: np.ndarray
    unit: str  # what the user calls a group

    def counts(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The chosen samples as a (groups, classes) table, and each one's row in it."""
        return class_counts(self.groups[chosen], self.labels[chosen], len(self.classes))

    def place(self, fold: np.ndarray, shares: dict[int, float], seed: int) -> np.ndarray | None:
        """Deal the open samples to the parts that `shares` names, or None if one would lack a class."""
        chosen = fold == _OPEN
        table, rows = self.counts(chosen)
        parts = deal(table, np.array(list(shares.values())), np.random.default_rng([seed, len(shares)]))
        if parts is None:
            return None
        fold = fold.copy()
        fold[chosen] = np.array(list(shares))[parts[rows]]
        return fold


def assign_folds(dataset: Dataset, split: SplitSpec) -> Folds:
    table = dataset.samples
    samples = _Samples(
        dataset.classes,
        _numbered(table["label"].to_pylist(), dataset.classes),
        _numbered(table["group"].to_pylist(), ()),
        "patients" if "patient" in table.column_names else "groups of distinct images",
    )
    parts = table[GIVEN].to_pylist() if GIVEN in table.column_names else []
    names = sorted(set(parts) - {TRAIN, TEST}, key=_natural)
    _refuse_idle_settings(split, names, TEST in parts)
    fold = np.full(table.num_rows, _OPEN)
    if parts:
        places = {TEST: SEALED, TRAIN: TRAIN_ONLY if names else _OPEN} | {
            name: k for k, name in enumerate(names)
        }
        fold = np.array([places[part] for part in parts])
    test = 0 if TEST in parts else split.test
    fold = _seal_given(samples, fold, test, split) if names else _draw(samples, fold, test, split)
    _require_every_class(samples, fold, names, split)
    return Folds(fold, _describe(fold, names, TEST in parts))


def _numbered(values: list[str], known: tuple[str, ...]) -> np.ndarray:
    numbers = {name: number for number, name in enumerate(known)}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values])


def _natural(name: str) -> list[int | str]:
    return [int(piece) if number % 2 else piece for number, piece in enumerate(re.split(r"(\d+)", name))]


def _way_out(split: SplitSpec) -> str:
    return "remove split.by" if split.by else "set split.given: false to split the data afresh"


def _refuse_idle_settings(split: SplitSpec, names: list[str], has_test: bool) -> None:
    idle = {
        "test": has_test and split.is_set("test"),
        "folds": names and split.is_set("folds") and split.folds != len(names),
        "validation": names and split.is_set("validation"),
        "seed": names and split.is_set("seed") and (has_test or not split.test),
    }
    for name in (name for name, is_idle in idle.items() if is_idle):
        raise SettingError(
            ("split", name),
            f"has no effect, as the data's own split decides it. Remove it, or {_way_out(split)}.",
        )


def _seal_given(samples: _Samples, fold: np.ndarray, test: float, split: SplitSpec) -> np.ndarray:
    """Draw a test set for given folds that come with none, from the training side if there is one."""
    if not test:
        return fold
    training = fold == TRAIN_ONLY
    pools = [TRAIN_ONLY] if training.any() else range(fold.max() + 1)
    share = test / (training.mean() or 1)
    for pool in pools:
        opened = np.where(fold == pool, _OPEN, fold)
        sealed = samples.place(opened, {pool: 1 - share, SEALED: share}, split.seed) if share < 1 else None
        fold = fold if sealed is None else sealed
    if SEALED not in fold:
        raise SettingError(("split", "test"), "the data's own split leaves too little to seal. Set test: 0.")
    return fold


def _draw(samples: _Samples, fold: np.ndarray, test: float, split: SplitSpec) -> np.ndarray:
    room = float(np.mean(fold == _OPEN)) - test
    if split.folds == 1 and split.validation_share >= room:
        raise SettingError(("split", "validation"), "leaves nothing to train on. Lower it.")

    def attempt(folds: int) -> np.ndarray | None:
        held = split.validation_share
        shares = (
            {TRAIN_ONLY: room - held, 0: held} if folds == 1 else dict.fromkeys(range(folds), room / folds)
        )
        if not test:
            return samples.place(fold, shares, split.seed)
        # Sealing first keeps the test the same whatever the folds. Very rare classes need one joint deal.
        sealed = samples.place(fold, {_OPEN: room, SEALED: test}, split.seed)
        dealt = None if sealed is None else samples.place(sealed, shares, split.seed)
        return samples.place(fold, shares | {SEALED: test}, split.seed) if dealt is None else dealt

    spread = np.count_nonzero(samples.counts(fold == _OPEN)[0], axis=0)
    most = int(spread.min()) - bool(test)
    if split.folds <= most and (dealt := attempt(split.folds)) is not None:
        return dealt
    works = next(
        (folds for folds in range(min(most, split.folds - 1), 1, -1) if attempt(folds) is not None), 0
    )
    cure = (
        f"Use folds: {works}" if works else "Use test: 0 and folds: 2" if test and most == 1 else "Add images"
    )
    raise SettingError(
        ("split", "folds"),
        f"class {samples.classes[spread.argmin()]!r} has {counted(int(spread.min()), samples.unit)}, too few "
        f"for {counted(split.folds, 'folds')}{' and a test set' * bool(test)} that each hold every class. "
        f"{cure}, or merge or leave out the class with data.classes.",
    )


def _require_every_class(samples: _Samples, fold: np.ndarray, names: list[str], split: SplitSpec) -> None:
    key = ("split", "by" if split.by else "given")
    if len(names) == 1 and TRAIN_ONLY not in fold:
        raise SettingError(
            key, f"every image is in {names[0]!r}, so none is left to train on; {_way_out(split)}."
        )
    places = {f"the held-out set {name!r}": k for k, name in enumerate(names)}
    places |= {"the test set": SEALED} if SEALED in fold else {}
    places |= {"the training set": TRAIN_ONLY} if len(names) == 1 else {}
    for title, place in places.items():
        sizes = np.bincount(samples.labels[fold == place], minlength=len(samples.classes))
        if not sizes.all():
            raise SettingError(
                key,
                f"{title} has no image of class {samples.classes[sizes.argmin()]!r}, so it cannot be scored. "
                f"Merge it with another, leave the class out with data.classes, or {_way_out(split)}.",
            )


def _describe(fold: np.ndarray, names: list[str], has_test: bool) -> tuple[str, ...]:
    sizes = np.bincount(fold[fold >= 0])
    if len(sizes) == 1:
        held = f"{np.sum(fold == TRAIN_ONLY):,} images train and {sizes[0]:,} validate"
    else:
        span = " to ".join(f"{size:,}" for size in sorted({sizes.min(), sizes.max()}))
        held = f"{len(sizes)} folds hold out {span} images each"
    sealed = (
        f"{np.sum(fold == SEALED):,} are sealed for the test" if SEALED in fold else "there is no test set"
    )
    lines = [f"{held}; {sealed}."]
    if names == [VALIDATION]:
        lines.append("The data's own validation set is the one fold.")
    elif names:
        lines.append(f"Held out in turn, from fold 0: {some(names, 12)}.")
    if has_test:
        lines.append("The data's own test set is the sealed one.")
    elif names and SEALED in fold:
        lines.append("The data's own split has no test set, so farm drew one; split.test: 0 puts it back.")
    return tuple(lines)
