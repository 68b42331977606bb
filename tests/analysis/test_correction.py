import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from benchmarks.selection_bias import SCENARIOS, sweep
from benchmarks.statistics_runs import make_record, make_run, make_samples, predict, store
from farm.analysis.evidence import Evidence
from farm.analysis.publish import publish


def summary_of(path, models, *, scheduler="none", folds=5, **facts):
    folder, task = make_run(path, make_samples(200, size=2, folds=folds), **facts)
    predictions = models(task, np.random.default_rng(0))
    store(
        folder,
        (make_record(task, f"t{n:03}", {}, each, scheduler=scheduler) for n, each in enumerate(predictions)),
    )
    return folder, np.array(predictions), publish(folder)


def useless(task, random):
    return [predict(random, task.labels, 2, 0) for _ in range(4)]


def test_the_correction_follows_the_published_procedure(tmp_path):
    folder, predictions, summary = summary_of(
        tmp_path, useless, statistics={"resamples": 200}, steering_folds=2
    )
    evidence, scores = Evidence.of(folder), []
    labels = evidence.truth.labels
    for drawn in evidence.resamples[evidence.truth.groups].T:
        best = max(predictions, key=lambda each: roc_auc_score(labels, each[:, 1], sample_weight=drawn))
        judges = (drawn == 0) & (evidence.fold >= 2)
        scores.append(roc_auc_score(labels[judges], best[judges, 1]))
    assert summary["corrected"]["auc"] == pytest.approx(np.mean(scores), abs=1e-5)
    assert summary["corrected_folds"] == [2, 3, 4]


def test_luck_on_the_folds_that_pruning_saw_does_not_count(tmp_path):
    def survivors(task, random):
        lucky = (task.fold < 2)[:, None]
        return [np.where(lucky, predict(random, task.labels, 2, 3), each) for each in useless(task, random)]

    summary = summary_of(tmp_path, survivors, scheduler="{}", steering_folds=2)[2]
    assert summary["raw"]["auc"] > 0.7
    assert summary["corrected"]["auc"] == pytest.approx(0.5, abs=0.07)


def test_with_no_clean_fold_there_is_a_reason_and_no_number(tmp_path):
    summary = summary_of(tmp_path, useless, folds=2, steering_folds=2)[2]
    assert summary["corrected"] is summary["corrected_interval"] is None
    assert "pruning or the sampler saw all 2 folds" in summary["corrected_reason"]


def test_a_lone_model_needs_no_correction(tmp_path):
    summary = summary_of(tmp_path, lambda task, random: [predict(random, task.labels, 2, 1)])[2]
    assert summary["corrected"]["auc"] == pytest.approx(summary["raw"]["auc"], abs=0.003)
    assert summary["corrected_interval"]["auc"] == pytest.approx(summary["raw_interval"]["auc"], abs=0.006)


def test_sweeps_of_useless_models_look_good_until_corrected(tmp_path):
    runs = [sweep(tmp_path / str(seed), SCENARIOS["useless"], seed) for seed in range(5)]
    assert all(run["trials"]["pruned"] and run["ensembles"] == 3 for run in runs)
    assert np.mean([run["raw"]["auc"] for run in runs]) > 0.55
    assert np.mean([run["corrected"]["auc"] for run in runs]) == pytest.approx(0.5, abs=0.03)
