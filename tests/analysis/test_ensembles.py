import json
from pathlib import Path

import numpy as np
import pytest
from pydantic import ValidationError
from sklearn.metrics import roc_auc_score

import farm
from benchmarks.statistics_runs import make_record, make_run, make_samples, predict, store
from farm.analysis.publish import publish
from farm.errors import SettingError
from farm.spec.ensembles import EnsembleSpec, check_ensembles
from farm.spec.search import SearchSpec, resolve_search
from tests.analysis.runs import ENSEMBLES, auc, grid_run, pooled

IDS = [f"t{number:03}" for number in range(12)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    more = {"each": {"method": "top", "per": "backbone", "members": [{"optimizer": "adam"}]}}
    return grid_run(tmp_path_factory.mktemp("run"), ensembles=ENSEMBLES | more)


def row_of(folder, name):
    return farm.leaderboard(folder.path).set_index("search").loc[name]


def test_top_averages_for_each_fold_the_best_on_the_other_folds(folder):
    row, trials = row_of(folder, "top3"), [pooled(folder, each) for each in IDS]
    for fold, images in pooled(folder, row.trial_id).groupby("fold"):
        best = sorted(trials, key=lambda each: auc(each[each.fold != fold]))[-3:]
        expected = np.mean([np.stack(each[each.fold == fold].probabilities) for each in best], axis=0)
        assert np.stack(images.probabilities) == pytest.approx(expected, abs=1e-6)
    assert json.loads(row.members) == {each.trial_id[0]: 1 / 3 for each in sorted(trials, key=auc)[-3:]}


def test_greedy_adds_the_trial_that_helps_most(folder):
    trials = {each: np.stack(pooled(folder, each).probabilities) for each in IDS}
    labels, chosen = pooled(folder, IDS[0]).label, []

    def with_(trial):
        return roc_auc_score(
            labels, np.mean([trials[each] for each in [*chosen, trial]], 0), multi_class="ovr"
        )

    for _ in range(4):
        chosen.append(max(trials, key=with_))
    assert json.loads(row_of(folder, "blend").members) == {each: chosen.count(each) / 4 for each in chosen}


def test_members_narrow_the_pool_and_per_takes_the_best_of_each_value(folder):
    board = farm.leaderboard(folder.path).query("optimizer == 'adam'")
    assert set(json.loads(row_of(folder, "each").members)) == set(board.groupby("backbone").trial_id.first())


def test_picked_members_count_their_shared_backbone_once(folder):
    row = row_of(folder, "picked")
    assert list(json.loads(row.members)) == ["t000", "t002", "t004"]
    assert (row.model, row.training_seconds, row.parameters) == ("ensemble", 3, 100)
    assert row_of(folder, "each")[["parameters", "latency_ms", "extraction_seconds"]].tolist() == [200, 5, 20]


def test_choosing_among_useless_models_gains_nothing(tmp_path):
    folder, task = make_run(tmp_path, make_samples(300), ensembles={"blend": {"method": "greedy"}})
    random = np.random.default_rng(0)
    models = {f"t{number}": predict(random, task.labels, 2, 0) for number in range(50)}
    store(folder, (make_record(task, name, {}, each) for name, each in models.items()))
    publish(folder)
    row = row_of(folder, "blend")
    fitted = sum(weight * models[name] for name, weight in json.loads(row.members).items())
    assert roc_auc_score(task.labels, fitted[:, 1]) > 0.64
    assert row.auc < 0.58


def test_an_ensemble_has_another_id_when_it_has_other_members(folder, tmp_path):
    fewer = grid_run(tmp_path, ensembles=ENSEMBLES, pruned=[0])
    assert row_of(fewer, "picked").trial_id != row_of(folder, "picked").trial_id
    assert row_of(fewer, "top3").trial_id == row_of(folder, "top3").trial_id


def test_an_ensemble_whose_member_was_pruned_is_left_out_with_the_reason(tmp_path):
    members = [{"optimizer": "nadam"}, {"optimizer": "adam", "lr": [0.1]}]
    summary = grid_run(
        tmp_path, ensembles={"e": {"method": "mean", "members": members}}, pruned=[0, 6]
    ).summary()
    assert summary["ensembles"] == 0
    assert "no complete trial has optimizer: adam" in summary["skipped_ensembles"]["e"]


SPACES = {
    "frozen": {"backbone": "resnet18", "classifier": {"logistic": {"C": [0.1, 1]}, "svm": {}}},
    "other": {"backbone": "resnet50", "classifier": "knn"},
}


def check(given, name="e", folds=5):
    specs = {name: SearchSpec(model="features", space=space) for name, space in SPACES.items()}
    searches = [resolve_search(*named, 5, Path()) for named in specs.items()]
    check_ensembles({name: EnsembleSpec(**given)}, searches, folds)


def mean_of(**pick):
    return {"method": "mean", "members": [pick]}


def test_members_that_a_search_tries_are_accepted_even_with_one_fold():
    check(mean_of(search="frozen", classifier=["logistic", "svm"], image_size=224), folds=1)
    check(mean_of(**{"classifier.logistic.C": 1}))


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        ({"method": "gredy"}, {}, "Did you mean 'greedy'"),
        ({"method": "mean"}, {}, "needs 'members'"),
        ({"method": "greedy", "per": "backbone"}, {}, "no effect"),
        ({"method": "top", "size": 1}, {}, "no ensemble"),
        ({"method": "top"}, {"folds": 1}, "only one fold"),
        ({"method": "top"}, {"name": "frozen"}, "a search has this name"),
        ({"method": "top", "per": "backbones"}, {}, "Did you mean 'backbone'"),
        (mean_of(clasifier="svm"), {}, "Did you mean 'classifier'"),
        (mean_of(classifier=["svm", "logistc"]), {}, "Did you mean 'logistic'"),
        (mean_of(classifier={"logistic": {"C": 1}}), {}, "by path"),
        (mean_of(image_size="native"), {}, "in pixels"),
        (mean_of(search="other", classifier="svm"), {}, "no one search"),
    ],
)
def test_an_ensemble_that_cannot_work_is_refused(given, options, message):
    with pytest.raises((SettingError, ValidationError), match=message):
        check(given, **options)
