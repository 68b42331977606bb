import re
from collections import defaultdict
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

from farm.data.split import SEALED, TRAIN_ONLY, assign_folds
from farm.errors import SettingError
from farm.spec.data import SplitSpec
from tests.data.samples import load, save, texture, write_images


def folds_of(labels, groups, **settings):
    table = pa.table(
        {"label": list(labels), "group": list(map(str, groups)), "patient": list(map(str, groups))}
    )
    return assign_folds(
        SimpleNamespace(samples=table, classes=tuple(sorted(set(labels)))), SplitSpec(**settings)
    ).fold


def placed(root, split=None, **settings):
    dataset = load(root, split, **settings)
    folds = assign_folds(dataset, SplitSpec(**split or {}))
    return dict(
        zip(dataset.samples["path"].to_pylist(), folds.fold.tolist(), strict=True)
    ), dataset.notes + folds.notes


@given(
    st.lists(st.text("abc", min_size=1, max_size=8), min_size=4, max_size=40),
    st.integers(1, 6),
    st.sampled_from([0, 0.05, 0.2, 0.5]),
    st.integers(0, 99),
)
def test_groups_stay_whole_and_every_part_has_every_class(patients, folds, test, seed):
    groups, labels = zip(*((n, label) for n, own in enumerate(patients) for label in own), strict=True)
    try:
        fold = folds_of(labels, groups, folds=folds, test=test, seed=seed)
    except SettingError as refusal:
        if advice := re.search(r"Use folds: (\d+)", str(refusal)):
            folds_of(labels, groups, folds=int(advice[1]), test=test, seed=seed)
        assert min(sum(label in own for own in patients) for label in set(labels)) < 2 * (folds + 2)
        return
    assert set(fold) == {*range(folds), *[TRAIN_ONLY] * (folds == 1), *[SEALED] * bool(test)}
    assert len(set(zip(groups, fold, strict=True))) == len(patients)
    assert len(set(zip(labels, fold, strict=True))) == len(set(labels)) * len(set(fold))


@given(st.integers(0, 10**6))
def test_parts_get_their_share_of_each_class(seed):
    random = np.random.default_rng(seed)
    groups = np.repeat(np.arange(200), random.integers(1, 12, 200))
    labels = np.where(random.random(len(groups)) < random.beta(0.5, 1.2, 200)[groups], "1", "0")
    fold = folds_of(labels.tolist(), groups, seed=seed)
    for label in "01":
        shares = [np.mean(fold[labels == label] == part) for part in (SEALED, *range(5))]
        np.testing.assert_allclose(shares, [0.2] + [0.16] * 5, atol=0.025)


def test_one_hold_out_takes_shares_of_all_images():
    fold = folds_of("ab" * 100, range(200), folds=1, validation=0.1)
    assert [np.sum(fold == part) for part in (TRAIN_ONLY, 0, SEALED)] == [140, 20, 40]


def test_a_seed_repeats_its_folds_and_another_gives_unrelated_ones():
    groups = np.repeat(np.arange(120), np.arange(120) % 30 + 1)
    first, again, other = (
        folds_of(["ab"[group % 2] for group in groups], groups, seed=seed) for seed in (0, 0, 1)
    )
    assert np.array_equal(first, again)
    assert adjusted_rand_score(first, other) < 0.06


def test_the_test_set_does_not_depend_on_the_folds():
    three, ten = (folds_of("ab" * 50, range(100), folds=folds) == SEALED for folds in (3, 10))
    assert np.array_equal(three, ten)


@pytest.mark.parametrize(("test", "works"), [(0, 3), (0.2, 2)])
def test_a_rare_class_is_refused_with_the_folds_that_would_work(test, works):
    with pytest.raises(SettingError, match=f"'r' has 3 patients.*Use folds: {works},"):
        folds_of("a" * 30 + "r" * 6, [*range(30), 30, 30, 31, 31, 32, 32], test=test)


def write_parts(root, *parts, size=6):
    return write_images(
        root, [f"{part}/{label}/{n}.png" for part in parts for label in "01" for n in range(size)]
    )


def test_a_given_split_is_honoured(tmp_path):
    fold, _ = placed(write_parts(tmp_path, "Training", "valid", "test"))
    assert {(path.split("/")[0], k) for path, k in fold.items()} == {
        ("Training", TRAIN_ONLY),
        ("valid", 0),
        ("test", SEALED),
    }


def test_with_a_given_test_the_rest_is_cross_validated(tmp_path):
    fold, _ = placed(write_parts(tmp_path, "train", "test"), {"folds": 3})
    assert {k for path, k in fold.items() if path.startswith("train")} == {0, 1, 2}
    assert {k for path, k in fold.items() if path.startswith("test")} == {SEALED}


def test_a_missing_test_set_is_drawn_from_the_training_side(tmp_path):
    fold, _ = placed(write_parts(tmp_path, "train", "val", size=5))
    assert [path[:5] for path, k in fold.items() if k == SEALED] == ["train"] * 4
    assert sum(k == 0 for k in fold.values()) == 10


def test_the_training_side_loses_what_crosses_a_given_split(tmp_path):
    write_parts(tmp_path, "train", "val", "test")
    for path, seed in {"train/0/a": 90, "test/0/a": 90, "train/1/b": 91, "val/1/b": 91}.items():
        save(tmp_path / f"{path}.png", texture(seed))
    fold, notes = placed(tmp_path)
    assert {path for path in fold if path[-5] in "ab"} == {"test/0/a.png", "val/1/b.png"}
    assert any("dropped: 2 images from train" in note for note in notes)
    afresh, _ = placed(tmp_path, {"given": False})
    assert afresh["train/0/a.png"] == afresh["test/0/a.png"]


@pytest.mark.parametrize(
    "setting", [{"test": 0.1}, {"folds": 3}, {"folds": 1, "validation": 0.3}, {"seed": 1}]
)
def test_a_setting_that_the_given_split_overrules_is_refused(tmp_path, setting):
    with pytest.raises(SettingError, match=r"no effect.*split\.given: false"):
        placed(write_parts(tmp_path, "train", "val", "test"), setting)


def by_column(root, rows, **split):
    """Rows are (label, patient, site)."""
    write_images(root, [f"{n}.png" for n in range(len(rows))])
    lines = [f"{n}.png,{label},{patient},{site}" for n, (label, patient, site) in enumerate(rows)]
    (root / "labels.csv").write_text("\n".join(["image,label,patient,site", *lines]))
    fold, notes = placed(root, {"by": "site"} | split, layout="table", table="labels.csv")
    folds = defaultdict(set)
    for path, k in fold.items():
        folds[rows[int(path[:-4])][2]].add(k)
    return folds, notes


def test_each_value_of_a_column_is_held_out_in_turn(tmp_path):
    rows = [(n % 2, n, site) for n, site in enumerate(["10", "2", "-1", "test", "0"] * 4)]
    assert by_column(tmp_path, rows)[0] == {
        "0": {0},
        "2": {1},
        "10": {2},
        "-1": {TRAIN_ONLY},
        "test": {SEALED},
    }


def test_a_patient_seen_at_two_sites_stays_at_one(tmp_path):
    rows = [(0, "a", "Oslo"), (1, "a", "Oslo"), (0, "a", "Lima"), (0, "b", "Lima"), (1, "c", "lima ")]
    folds, notes = by_column(tmp_path, rows, test=0)
    assert folds == {"Oslo": {0}, "Lima": {1}, "lima ": {1}}
    assert any("dropped: 1 image from lima" in note for note in notes)


def test_a_site_that_lacks_a_class_is_refused(tmp_path):
    with pytest.raises(SettingError, match="'Oslo' has no image of class '1'"):
        by_column(tmp_path, [(0, 1, "Oslo"), (0, 2, "Lima"), (1, 3, "Lima")], test=0)
