import numpy as np
import pytest
from scipy.stats import binomtest

from benchmarks.coverage_of_intervals import Cohort, coverage, tied_share
from benchmarks.statistics_runs import predict, softmax
from farm.analysis import bootstrap
from farm.analysis.bootstrap import interval, resample, tied_with_best
from farm.analysis.metrics import measure
from farm.analysis.truth import Truth

LABELS = np.arange(400) % 2
TRUTH = Truth(LABELS, 2, 1, np.arange(400))


def bootstrapped(function, metric, probabilities, truth=TRUTH):
    scores = measure([metric], truth, probabilities, truth.whole)[metric][:, 0]
    resampled = measure([metric], truth, probabilities, resample(len(truth.whole), 1000, 0))[metric]
    return function(metric, scores, resampled, truth)


def test_intervals_cover_the_truth_on_grouped_data_only_by_resampling_groups():
    cohort = Cohort(150, (1, 7), 1.8)
    found = coverage(cohort, 800, 200)
    assert all(0.93 <= found[name] <= 0.97 for name in cohort.truths), found
    assert coverage(cohort, 150, 100, grouped=False)["auc"] < 0.88


@pytest.mark.parametrize("skill", [1, 2.5, 40])
def test_the_interval_of_accuracy_on_independent_images_is_wilsons(skill):
    probabilities = predict(np.random.default_rng(0), LABELS, 2, skill)
    expected = binomtest(int((probabilities.argmax(1) == LABELS).sum()), 400).proportion_ci(method="wilson")
    assert bootstrapped(interval, "accuracy", probabilities[None])[0] == pytest.approx(expected, abs=0.003)


def test_a_perfect_auc_on_few_patients_is_not_certain():
    labels = np.arange(400) // 200
    truth = Truth(labels, 2, 1, np.arange(400) // 40)
    low, high = bootstrapped(interval, "auc", predict(np.random.default_rng(0), labels, 2, 40)[None], truth)[
        0
    ]
    assert low < 0.7
    assert high == 1


def test_the_interval_of_mcc_reaches_below_zero():
    low, high = bootstrapped(interval, "mcc", predict(np.random.default_rng(0), LABELS, 2, -1)[None])[0]
    assert -1 < low < high < 0


def test_one_group_gives_no_interval():
    truth = Truth(LABELS, 2, 1, np.zeros(400, int))
    probabilities = predict(np.random.default_rng(0), LABELS, 2, 1)[None]
    assert np.isnan(bootstrapped(interval, "accuracy", probabilities, truth)).all()


def test_equally_good_models_count_as_tied():
    assert tied_share(Cohort(100, (1, 4), 1.8), 15, 300) >= 0.95


def test_ties_are_paired_so_a_small_steady_gap_is_seen():
    random = np.random.default_rng(0)
    noise, signal = random.normal(size=(400, 2)), np.eye(2)[LABELS]
    models = softmax(np.stack([signal + noise, signal + noise, 0.95 * signal + noise]))
    assert bootstrapped(tied_with_best, "auc", models).tolist() == [True, True, False]
    bounds = bootstrapped(interval, "auc", models)
    assert bounds[2, 1] > bounds[0, 0]


def test_thousands_of_models_give_in_blocks_what_they_give_whole(monkeypatch):
    random = np.random.default_rng(0)
    scores = np.linspace(0.7, 0.9, 2500)
    resampled = scores[:, None] + random.normal(size=(2500, 200)) * random.uniform(0.005, 0.03, (2500, 1))
    resampled[2400, 7] = np.nan
    arguments = "auc", scores, resampled, TRUTH
    bounds, tied = interval(*arguments), tied_with_best(*arguments)
    assert 100 < tied.sum() < 2400
    monkeypatch.setattr(bootstrap, "_blocks", lambda whole: [whole])
    np.testing.assert_allclose(bounds, interval(*arguments))
    np.testing.assert_array_equal(tied, tied_with_best(*arguments))
