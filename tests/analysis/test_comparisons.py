import numpy as np
import pyarrow as pa
import pytest
from scipy import stats
from sklearn import metrics as sk

import farm
from benchmarks.statistics_runs import make_samples
from farm.analysis.effects import holm
from farm.analysis.pairing import matchups
from farm.errors import FarmError
from tests.analysis.runs import auc, grid_run, pooled


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    samples = make_samples(150, classes=3, size=2, sealed=30)
    samples = samples.append_column("site", pa.array(["east", "west", None][n // 120] for n in range(360)))
    samples = samples.append_column("age", pa.array(str(5 + n // 3) for n in range(360)))
    return grid_run(tmp_path_factory.mktemp("run"), samples=samples)


def by_fold(folder, numbers):
    return np.mean([pooled(folder, f"t{number:03}").groupby("fold").apply(auc) for number in numbers], axis=0)


def test_the_effect_of_a_parameter_has_the_plain_and_the_corrected_t_test(folder):
    (row,) = farm.compare(folder.path, "optimizer").itertuples()
    nadam, adam = by_fold(folder, range(1, 12, 2)), by_fold(folder, range(0, 12, 2))
    gaps = nadam - adam
    error = np.sqrt(gaps.var(ddof=1) * (1 / 5 + 1 / 4))
    assert (row.a, row.b, row.pairs, row.verdict) == ("nadam", "adam", 6, "nadam beats adam.")
    assert row.p_plain == pytest.approx(stats.ttest_rel(nadam, adam).pvalue)
    assert row.p == pytest.approx(2 * stats.t.sf(gaps.mean() / error, 4))
    assert (row.low, row.high) == pytest.approx(stats.t.interval(0.95, 4, gaps.mean(), error))


def test_a_lower_error_wins(folder):
    row = farm.compare(folder.path, "optimizer", metric="brier").iloc[0]
    assert row.verdict == "nadam beats adam."
    assert row.effect < 0


def test_values_are_compared_two_by_two_or_against_one(folder):
    assert len(farm.compare(folder.path, "lr")) == 3
    assert farm.compare(folder.path, "lr", against="1e-2").b.tolist() == ["0.01", "0.01"]
    assert holm([0.01, 0.04, 0.03, 0.5]) == pytest.approx([0.04, 0.09, 0.09, 0.5])


def test_backbones_pair_up_although_each_has_its_own_size(folder):
    assert farm.compare(folder.path, "backbone").pairs.tolist() == [6]


def test_survivors_are_compared_on_the_folds_that_pruning_never_saw(tmp_path):
    folder = grid_run(tmp_path, pruned=[0, 2], steering_folds=2)
    row = farm.compare(tmp_path, "optimizer").iloc[0]
    gaps = by_fold(folder, range(5, 12, 2)) - by_fold(folder, range(4, 12, 2))
    assert (row.pairs, row.pairs_tried, row.folds) == (4, 6, 3)
    assert row.effect == pytest.approx(gaps[2:].mean())


def test_it_says_when_pruning_has_left_too_few_pairs(tmp_path):
    grid_run(tmp_path, pruned=[0, 2, 4, 6], steering_folds=2)
    found = farm.compare(tmp_path, "optimizer")
    assert "too few pairs" in found.verdict[0]
    assert found[["effect", "p"]].isna().all(axis=None)
    assert "scheduler: none" in found.attrs["notes"][-1]


def test_with_one_fold_the_interval_is_that_of_a_paired_bootstrap(tmp_path):
    folder = grid_run(tmp_path, samples=make_samples(400, classes=3, folds=1), statistics={})
    row = farm.compare(tmp_path, trials=["t001", "t000"], metric="accuracy").iloc[0]
    right = [
        np.stack(pooled(folder, each).probabilities).argmax(1) == np.arange(400) % 3
        for each in (row.a, row.b)
    ]
    expected = stats.ttest_rel(*np.array(right, float)).confidence_interval()
    assert row.test == "bootstrap"
    assert (row.low, row.high) == pytest.approx(expected, abs=0.005)


def test_two_trials_are_named_by_id_or_rank(folder):
    row = farm.compare(folder.path, trials=["t000", 1]).iloc[0]
    assert row.b == folder.summary()["winner"]
    assert row.effect == pytest.approx((by_fold(folder, [0]) - by_fold(folder, [int(row.b[1:])])).mean())


def test_a_trial_is_broken_down_by_a_column_without_the_sealed_images(folder):
    found, images = farm.compare(folder.path, "site", trials="t000"), pooled(folder, "t000")
    assert found.images.tolist() == [120, 120, 60]
    assert found.auc.tolist() == pytest.approx(images.groupby("site", dropna=False).apply(auc).tolist())
    assert farm.compare(folder.path, "age").value.tolist() == ["5 to 29", "30 to 54", "55 to 79", "80 to 104"]


def test_details_of_a_row_match_scikit_learn(folder):
    run, images = farm.load_run(folder.path), pooled(folder, "t003")
    answers = np.array(run.classes)[np.stack(images.probabilities).argmax(1)]
    assert run.confusion("t003").to_numpy().tolist() == sk.confusion_matrix(images.label, answers).tolist()
    expected = np.transpose(sk.precision_recall_fscore_support(images.label, answers, average=None))
    assert run.per_class("t003")[["precision", "sensitivity", "f1", "images"]].to_numpy() == pytest.approx(
        expected
    )
    assert run.per_fold("t003").auc.tolist() == pytest.approx(by_fold(folder, [3]))
    row = run.leaderboard.set_index("trial_id").loc["t003"]
    assert run.scores("t003").score_low["auc"] == pytest.approx(row.auc_low)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give --by PARAMETER"),
        ({"by": "optimiser"}, "Did you mean 'optimizer'"),
        ({"by": "seed"}, "is 0 in every trial"),
        ({"by": "image_size"}, "no two trials differ in image_size alone"),
        ({"by": "lr", "against": 5}, "unknown value of lr"),
        ({"by": "lr", "search": "frozn"}, "Did you mean 'frozen'"),
        ({"by": "lr", "metric": "patient_auc"}, "unknown metric"),
        ({"by": "site", "against": "east"}, "only with --by PARAMETER"),
        ({"trials": ["t000", "t000"]}, "two different"),
        ({"trials": ["t000", 99]}, "rank from 1 to 12"),
    ],
)
def test_a_question_that_cannot_be_answered_gets_the_reason(folder, options, message):
    with pytest.raises(FarmError, match=message):
        farm.compare(folder.path, **options)


def test_backbones_pair_up_only_at_one_size_or_each_at_its_own():
    def trial(backbone, size, native):
        row = dict.fromkeys(["epochs", "seed", "dtype"]) | {"model": "features", "status": "complete"}
        config = {"backbone": backbone, "image_size": size}
        return row | {"trial_id": f"{backbone}{size}", "config": config, "native_size": native}

    sizes = [("a", 224, True), ("a", 160, False), ("a", 64, False), ("b", 299, True), ("b", 160, False)]
    [matchup] = matchups([trial(*each) for each in [*sizes, ("b", 448, False)]], "backbone")
    assert sorted(matchup.pairs) == [(["a160"], ["b160"]), (["a224"], ["b299"])]
