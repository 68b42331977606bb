"""The searcher, the rungs and the store together, with each trial's steps simulated."""

import json
import math
from collections import Counter
from unittest.mock import Mock

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from farm.progress import Progress
from farm.search.coordinator import Coordinator
from farm.search.exploration import Exploration
from farm.search.history import History
from farm.search.opening import open_run
from farm.search.status import SweepProgress
from farm.search.tuning import START_SECONDS, Rungs, _Pruning
from farm.spec.search import SAMPLERS
from tests.making import Bench, write_spec

RANGE = {"logistic": {"C": {"low": 1e-4, "high": 1e4, "log": True}}}
SIX = {"logistic": {"C": [0.01, 0.1, 1, 10]}, "knn": {}, "lda": {}}


def quality(config):
    """Best where C is 10."""
    return 0.9 - 0.05 * abs(math.log10(config.get("classifier.logistic.C", 1e-4)) - 1)


@pytest.fixture
def sweep(tmp_path, images, space):
    def sweep(*searches, stop_after=math.inf, fails=lambda config: False, out="run", retry_failed=False):
        """Returns the trials that ran, by id, as (configuration, status), and the explorations."""
        named = {
            search.pop("name", f"s{index}"): {
                "model": "features",
                "space": space | search.pop("space"),
                **search,
            }
            for index, search in enumerate(map(dict, searches))
        }
        bench = Bench(write_spec(tmp_path, named, images))
        spec, task = bench.spec, bench.task
        writer = open_run(tmp_path / out, spec, bench.dataset, Progress())
        history = History.read(writer.folder, "auc", spec.searches, retry_failed=retry_failed)
        explorations = [Exploration(search, bench.resolver, history) for search in spec.searches]
        coordinator = Coordinator(explorations, history, task, writer, SweepProgress(), lambda: None)
        rungs, ran = {each: Rungs(each, history) for each in explorations}, {}
        truth = np.eye(2)[task.labels[task.scored]]
        noise = np.random.default_rng(0).normal(size=truth.shape)
        while len(ran) < stop_after and (flight := coordinator.start(explorations)):
            config, status = flight.trial.config, "complete"
            assert flight.trial.id not in ran
            for fold in range(task.folds):
                flight.curve.append({"fold": fold, "epoch": None, "seconds": 0, "auc": quality(config)})
                if rungs[flight.exploration].stops(flight):
                    status = "pruned"
                    break
            if fails(config):
                coordinator.finish(flight.trial.id, error="broken")
            elif status == "pruned":
                coordinator.finish(flight.trial.id)
            else:
                odds = np.exp(truth * 4 * (quality(config) - 0.6) + noise)
                coordinator.finish(flight.trial.id, probabilities=odds / odds.sum(1, keepdims=True))
            ran[flight.trial.id] = config, "failed" if fails(config) else status
        writer.flush()
        stored = writer.folder.table("trials").to_pylist()
        assert len({row["trial_id"] for row in stored}) == len(stored)
        sweep.stored, sweep.explorations, sweep.task, sweep.folder = stored, explorations, task, writer.folder
        return ran

    return sweep


def search(classifier, sampler="grid", scheduler="none", **settings):
    return {"space": {"classifier": classifier}, "sampler": sampler, "scheduler": scheduler, **settings}


@pytest.mark.parametrize("sampler", [name for name in SAMPLERS if name != "grid"])
def test_a_sweep_stopped_after_seven_runs_only_the_rest(sweep, sampler):
    wanted = search(RANGE | {"knn": {"n_neighbors": {"low": 1, "high": 9}}}, sampler, trials=12)
    first, rest = sweep(wanted, stop_after=7), sweep(wanted)
    assert (len(first), len(rest), len(sweep.stored)) == (7, 5, 12)
    assert not sweep(wanted)


@pytest.mark.parametrize("sampler", ["random", "qmc"])
def test_a_larger_budget_goes_on_with_the_same_sequence(sweep, sampler):
    in_two = sweep(search(RANGE, sampler, trials=10)) | sweep(search(RANGE, sampler, trials=15))
    assert list(in_two) == list(sweep(search(RANGE, sampler, trials=15), out="other"))


@pytest.mark.parametrize("scheduler", ["none", "asha"])
def test_a_resumed_sampler_knows_the_old_trials(sweep, scheduler):
    old = sweep(search(RANGE, "random", scheduler, trials=30))
    new = sweep(search(RANGE, "tpe", scheduler, trials=38))
    before, after = (np.median([quality(config) for config, _ in ran.values()]) for ran in (old, new))
    assert len(new) == 8 and after > 0.85 > before


def test_a_new_option_runs_only_its_own_trials(sweep):
    sweep(search(SIX))
    added = sweep(search(SIX | {"ridge": {"alpha": [1, 10]}}, name="renamed"))
    assert [config["classifier"] for config, _ in added.values()] == ["ridge", "ridge"]


@pytest.mark.parametrize("sampler", [name for name in SAMPLERS if name != "grid"])
def test_twenty_trials_in_a_space_of_six_are_six(sweep, sampler):
    assert len(sweep(search(SIX, sampler, trials=20))) == sweep.explorations[0].budget == 6


def test_two_spellings_of_one_trial_run_once(sweep):
    assert len(sweep({"space": {"image_size": ["native", 160, 32]}})) == 2


def test_two_searches_share_a_trial(sweep):
    assert len(sweep(search(SIX), search({"knn": {}, "ridge": {}}))) == 7
    assert [len(each.known) for each in sweep.explorations] == [6, 2]


def test_asha_prunes_trials_that_are_worse_than_those_before(sweep):
    ran = sweep(search({"logistic": {"C": [1, 10, 0.01, 0.001]}}, scheduler="asha"))
    assert [status for _, status in ran.values()] == ["complete", "complete", "pruned", "pruned"]


def test_rungs_survive_a_restart_and_belong_to_their_search(sweep):
    wanted = search({"logistic": {"C": [10, 0.001]}}, scheduler="asha")
    sweep(wanted, stop_after=1)
    ran = sweep(wanted, search("knn", scheduler="asha"))
    assert [status for _, status in ran.values()] == ["pruned", "complete"]


def test_pruned_trials_run_again_only_when_the_scheduler_changes(sweep):
    options = {"logistic": {"C": [10, 0.01, 0.001]}}
    sweep(search(options, scheduler="asha"))
    assert not sweep(search(options, scheduler="asha"))
    assert len(sweep(search(options, scheduler={"asha": {"reduction": 3}}))) == 2
    assert len(sweep(search(options))) == 2
    assert Counter(row["status"] for row in sweep.stored) == {"complete": 3}


def test_a_failed_trial_has_no_score_and_runs_again_only_when_asked(sweep):
    sweep(search(SIX), fails=lambda config: config["classifier"] == "knn")
    [failed] = (row for row in sweep.stored if row["status"] == "failed")
    assert (json.loads(failed["config"])["classifier"], failed["auc"], failed["error"]) == (
        "knn",
        None,
        "broken",
    )
    assert not sweep(search(SIX))
    assert list(sweep(search(SIX), retry_failed=True)) == [failed["trial_id"]]


def test_a_search_whose_trials_all_fail_is_given_up_early(sweep):
    ran = sweep(
        search(RANGE, "random", trials=500), search("knn"), fails=lambda config: config["classifier"] != "knn"
    )
    assert Counter(status for _, status in ran.values()) == {"failed": 8, "complete": 1}


def test_a_sampler_learns_nothing_from_the_folds_that_judge_the_winner(sweep):
    sweep(search(RANGE, "tpe", trials=5))
    [exploration] = sweep.explorations
    task, folder = sweep.task, sweep.folder
    assert exploration.folds_seen(task) == 2 < task.folds
    predictions = folder.table("predictions").to_pandas()
    early = predictions[task.fold[predictions.sample_id] < 2]
    for trial_id, own in early.groupby("trial_id"):
        expected = roc_auc_score(task.labels[own.sample_id], np.stack(own.probabilities)[:, 1])
        told = exploration.history.lesson(exploration.known[trial_id], exploration.search)[0]
        assert told == pytest.approx(expected)


def test_one_broken_classifier_does_not_end_a_grid(sweep):
    options = {"knn": {"n_neighbors": list(range(1, 12))}, "random_forest": {"n_estimators": [1, 2]}}
    ran = sweep(search(options), fails=lambda config: config["classifier"] == "knn")
    assert Counter(status for _, status in ran.values()) == {"failed": 11, "complete": 2}
    assert len(sweep(search(options), fails=lambda config: True, out="other")) == 8 + 1


@pytest.mark.parametrize(("scheduler", "order"), [("none", [8, 64, 32]), ("asha", [8, 32, 64])])
def test_an_unpruned_grid_ends_with_small_vanilla_networks(tmp_path, images, scheduler, order):
    search = {"model": "vanilla", "sampler": "grid", "scheduler": scheduler, "epochs": 3}
    bench = Bench(write_spec(tmp_path, {"one": search | {"space": {"filters1": [8, 32, 64]}}}, images))
    writer = open_run(tmp_path / "run", bench.spec, bench.dataset, Progress())
    history = History.read(writer.folder, "auc", bench.spec.searches, retry_failed=False)
    exploration = Exploration(bench.spec.searches[0], bench.resolver, history)
    assert [exploration.propose().config["filters1"] for _ in order] == order


def test_a_free_actor_goes_to_the_newest_trial_until_an_older_one_is_overdue(monkeypatch):
    clock = Mock(**{"monotonic.return_value": 0})
    monkeypatch.setattr("farm.search.tuning.time", clock)
    scheduler, trials = _Pruning(None), [Mock(status="PENDING") for _ in range(3)]
    for trial in trials:
        scheduler.on_trial_add(None, trial)
    trials[0].status = "RUNNING"
    assert scheduler.choose_trial_to_run(None) is trials[2]
    clock.monotonic.return_value = START_SECONDS + 1
    assert scheduler.choose_trial_to_run(None) is trials[1]
