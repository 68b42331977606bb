"""Whole sweeps, through Ray."""

import json
import os
import shutil
import signal
import subprocess
import time

import numpy as np
import pandas as pd
import psutil
import pytest
from sklearn import metrics

import farm
from farm import FarmError
from farm.models.storage import load_classifier
from tests.making import draw_images, farm_command, run_farm, write_spec

pytestmark = pytest.mark.usefixtures("own_parts")


@pytest.fixture(scope="module")
def finished(tmp_path_factory, space):
    """A sweep of every kind of trial, run from the command line with relative paths."""
    folder = tmp_path_factory.mktemp("project")
    draw_images(folder / "images", classes=("a", "b", "c"), signal=0.6)
    frozen = {"logistic": {"C": [1, 1e-3, 1e-6]}, "knn": {}, "naive_bayes": {}, "decision_tree": {}}
    others = {"tests.own_parts:Constant": {}, "tests.own_parts:broken": {}}
    dying = {"tests.own_parts:dies_once": {"marker": str(folder / "died")}}
    tuned = {"optimizer": "sgd", "lr": [0.03, 1e30], "classifier": ["softmax", "lda"]}
    searches = {
        "frozen": {"model": "features", "space": space | {"classifier": frozen}},
        "own": {"model": "features", "sampler": "tpe", "trials": 20, "scheduler": "none"},
        "tuned": {"model": "finetune", "epochs": 2, "scheduler": "none", "space": space | tuned},
    }
    searches["own"]["space"] = space | {"classifier": others | dying}
    ensembles = {"both": {"method": "mean", "members": [{"search": "tuned"}]}}
    write_spec(folder, searches, "images", name="all", ensembles=ensembles)
    result = run_farm("sweep", "spec.yaml", cwd=folder)
    assert result.returncode == 0, result.stderr
    return folder, result


@pytest.fixture
def project(finished, tmp_path):
    """A copy of it, data and all."""
    return shutil.copytree(finished[0], tmp_path / "moved")


def summary(folder):
    return json.loads((folder / "runs/all/summary.json").read_text())


def test_scikit_learn_recomputes_the_leaderboard_from_the_predictions(finished):
    run = finished[0] / "runs/all"
    board, samples = pd.read_parquet(run / "leaderboard.parquet"), pd.read_parquet(run / "samples.parquet")
    predictions = pd.read_parquet(run / "predictions").merge(samples, on="sample_id")
    assert set(predictions.trial_id) == set(board.trial_id)
    assert board.auc.is_monotonic_decreasing and board.auc[0] > 0.75
    assert board["classifier.logistic.C"].dtype == float
    for row in board.itertuples():
        own = predictions[predictions.trial_id == row.trial_id]
        assert sorted(own.sample_id) == sorted(samples.sample_id[samples.fold.notna()])
        probabilities = np.stack(own.probabilities)
        called = np.array(["a", "b", "c"])[probabilities.argmax(1)]
        assert row.auc == pytest.approx(metrics.roc_auc_score(own.label, probabilities, multi_class="ovr"))
        assert row.accuracy == pytest.approx(metrics.accuracy_score(own.label, called))
        assert row.f1 == pytest.approx(metrics.f1_score(own.label, called, average="macro"))


def test_failed_and_pruned_trials_are_stored_but_never_ranked(finished):
    run = farm.load_run(finished[0] / "runs/all")
    trials = run.trials
    unranked = trials[trials.status != "complete"]
    assert len(trials) == 6 + 3 + 4 and set(unranked.status) == {"pruned", "failed"}
    assert unranked.auc.isna().all() and not set(unranked.trial_id) & set(run.leaderboard.trial_id)
    errors = trials[trials.status == "failed"].error
    assert (errors.str.contains("NaN").sum(), errors.str.contains("is broken").sum(), len(errors)) == (
        2,
        1,
        3,
    )


def test_a_trial_whose_process_dies_is_run_again(finished):
    trials = farm.load_run(finished[0] / "runs/all").trials
    assert (finished[0] / "died").exists()
    assert list(trials[trials.config.str.contains("dies_once")].status) == ["complete"]


def test_a_model_that_predicts_one_class_is_flagged(finished):
    board = farm.leaderboard(finished[0] / "runs/all").set_index("classifier")
    assert board.one_class["tests.own_parts:Constant"] and not board.one_class.iloc[0]


def test_results_go_to_stdout_and_ray_says_nothing(finished):
    folder, result = finished
    assert summary(folder)["winner"] in result.stdout
    assert "own: running 3 trials, not 20" in result.stderr and "13/13 trials" in result.stderr
    assert not any(word in result.stdout + result.stderr for word in ("Traceback", "pid=", "INFO", "\x1b"))
    assert "this classifier is broken" in (folder / "runs/all/logs/ray.log").read_text()


def test_the_winner_is_refitted_and_tested_once_with_no_pickle(finished):
    run, said = finished[0] / "runs/all", summary(finished[0])
    samples = pd.read_parquet(run / "samples.parquet")
    answers = pd.read_parquet(run / "test_predictions.parquet").merge(samples, on="sample_id")
    assert sorted(answers.sample_id) == sorted(samples.sample_id[samples.fold.isna()])
    assert set(answers.trial_id) == {said["winner"]} and said["test_looks"] == 1
    expected = metrics.roc_auc_score(answers.label, np.stack(answers.probabilities), multi_class="ovr")
    assert said["test"]["auc"] == pytest.approx(expected)
    kinds = {file.suffix for file in (run / "models" / said["winner"]).rglob("*.*")}
    assert kinds <= {".json", ".safetensors", ".skops"} and (run / "report.html").exists()


def test_a_finished_sweep_started_from_another_folder_runs_nothing(project, monkeypatch):
    before = farm.load_run(project / "runs/all").trials
    monkeypatch.setattr("farm.search.workers.ray_session", None)
    monkeypatch.chdir(project / "runs")
    run = farm.sweep("../spec.yaml", out="all", quiet=True)
    pd.testing.assert_frame_equal(run.trials, before)
    assert summary(project)["test_looks"] == 1


def test_an_extended_sweep_does_not_look_again_and_each_later_look_is_counted(project):
    more = {"searches.frozen.space.classifier.svm": {"kernel": "rbf", "C": 3}}
    run = farm.sweep(project / "spec.yaml", out=project / "runs/all", overrides=more, quiet=True)
    assert len(run.trials) == 14 and summary(project)["test_looks"] == 1
    board = run.leaderboard
    wanted = [board.trial_id[board.search == "both"].item(), *board.trial_id[board.search == "tuned"]]
    result = run_farm("test", run.path, *(f"--trial={each[:9]}" for each in wanted))
    assert result.returncode == 0 and summary(project)["test_looks"] == 4, result.stderr
    answers = pd.read_parquet(run.path / "test_predictions.parquet")
    ensemble, *members = (np.stack(answers[answers.look == look].probabilities) for look in (2, 3, 4))
    np.testing.assert_allclose(ensemble, np.mean(members, 0), atol=1e-6)
    with pytest.raises(FarmError, match="status is pruned"):
        farm.test(run.path, run.trials.query("status == 'pruned'").trial_id.iloc[0])


def test_a_run_of_other_data_or_another_split_is_refused_and_left_whole(project):
    def contents():
        return {file: file.read_bytes() for file in (project / "runs").rglob("*.*") if file.name != ".lock"}

    before = contents()
    with pytest.raises(FarmError, match=r"split\.seed: 0, not 1"):
        farm.sweep(project / "spec.yaml", out=project / "runs/all", overrides=["split.seed=1"])
    (project / "images/a/0.png").unlink()
    with pytest.raises(FarmError, match="other data: 0 images are new and 1 are gone"):
        farm.sweep(project / "spec.yaml", out=project / "runs/all")
    with pytest.raises(FarmError, match="inside the data folder"):
        farm.sweep(project / "spec.yaml", out=project / "images/run")
    assert contents() == before


def test_when_every_trial_fails_the_first_cause_comes_early(tmp_path, images, space):
    broken = {"classifier": {"tests.own_parts:broken": {"number": list(range(300))}}}
    spec = write_spec(
        tmp_path, {"one": {"model": "features", "space": space | broken}}, images, precision="fp32"
    )
    result = run_farm("sweep", spec, "--out", tmp_path / "run")
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert "The first: ValueError: this classifier is broken" in result.stderr
    assert len(farm.load_run(tmp_path / "run").trials) < 8 + os.cpu_count()


def watched(folder, images, space, trials, **more):
    own = {"C": [0.01 * (number + 1) for number in range(trials)], "log": str(folder / "fits"), **more}
    search = {
        "model": "features",
        "scheduler": "none",
        "space": space | {"classifier": {"tests.own_parts:watched": own}},
    }
    return write_spec(folder, {"one": search}, images, split={"folds": 2, "test": 0}, precision="fp32")


def fits(folder):
    return pd.read_csv(folder / "fits", sep=" ", names=["C", "process"], converters={"C": float})


def test_two_hundred_fits_reuse_the_workers_within_each_wave(tmp_path, images, space, monkeypatch):
    monkeypatch.setattr("farm.search.tuning.WAVE", 100)
    from ray.air.execution._internal.actor_manager import RayActorManager

    asked, add = [], RayActorManager.add_actor
    monkeypatch.setattr(RayActorManager, "add_actor", lambda *a, **k: asked.append(1) or add(*a, **k))
    run = farm.sweep(watched(tmp_path, images, space, 200), out=tmp_path / "run", quiet=True)
    assert len(run.leaderboard) == 200 and len(fits(tmp_path)) == 200 * 2 + 1  # and the final model
    assert fits(tmp_path).process.nunique() <= 2 * os.cpu_count() + 1
    assert len(asked) <= 2 * os.cpu_count()  # so none was ended while it started


def test_a_sweep_that_is_interrupted_reruns_no_stored_trial(tmp_path, images, space):
    cores = os.cpu_count()
    trials = 10 * cores
    command = ("sweep", watched(tmp_path, images, space, trials, seconds=0.4), "--out", tmp_path / "run")

    def stored():
        if not (tmp_path / "run/run.json").exists():
            return set()
        configs = farm.load_run(tmp_path / "run").trials.config
        return {json.loads(config)["classifier.tests.own_parts:watched.C"] for config in configs}

    process = subprocess.Popen(farm_command(*command), stderr=subprocess.DEVNULL)
    while len(stored()) < cores:
        assert process.poll() is None
        time.sleep(0.1)
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGINT)
    assert process.wait(120) == 130
    assert not [child for child in psutil.wait_procs(children, timeout=3)[1] if child.status() != "zombie"]
    done = stored()
    assert len(farm.leaderboard(tmp_path / "run")) == len(done) < trials

    (tmp_path / "fits").write_text("")
    assert run_farm(*command).returncode == 0
    assert len(farm.load_run(tmp_path / "run").trials) == len(stored()) == trials
    assert len(fits(tmp_path)) == 2 * (trials - len(done)) + 1


def test_a_time_budget_is_shared_by_the_searches_and_ends_in_a_whole_leaderboard(tmp_path, images, space):
    endless = {"model": "features", "sampler": "random", "scheduler": "none"}
    searches = {
        name: endless | {"space": space | {"classifier": {name: {parameter: {"low": 0.1, "high": 10}}}}}
        for name, parameter in (("logistic", "C"), ("ridge", "alpha"))
    }
    spec = write_spec(tmp_path, searches, images, precision="fp32")
    run = farm.sweep(spec, out=tmp_path / "run", budget="12s", quiet=True)
    assert set(run.trials.status) == {"complete"} and len(run.leaderboard) == len(run.trials) > 0
    assert len(run.trials) < 2 * os.cpu_count() or set(run.trials.search) == {"logistic", "ridge"}
    assert run.leaderboard.auc_low.notna().all() and run.folder.summary()["test_looks"] == 1


def test_every_output_of_a_leaky_run_says_so(tmp_path, space):
    data = draw_images(tmp_path / "images", per_class=20)
    for image in list(data.rglob("*.png")):
        shutil.copy(image, image.with_stem(f"{image.stem}_mask"))
    search = {"model": "features", "scheduler": "none", "space": space | {"classifier": ["knn", "lda"]}}
    split = {"folds": 3, "leaks": ["ignore_groups", "count_masks"]}
    spec, out = write_spec(tmp_path, {"one": search}, data, split=split), tmp_path / "run"
    for command in (
        ["sweep", spec, "--dry-run"],
        ["sweep", spec, "--out", out],
        ["leaderboard", out, "--format=markdown"],
        ["show", out],
        ["compare", out, "--by=classifier"],
        ["query", out, "SELECT 1"],
    ):
        result = run_farm(*command)
        assert result.returncode == 0 and "LEAKY RUN" in result.stdout + result.stderr, command
    run = farm.load_run(out)
    assert run.samples.group.nunique() == len(run.samples) == 80
    assert run.leaderboard.leaky.all() and run.folder.summary()["leaks"] == split["leaks"]
    assert "LEAKY RUN" in (out / "report.html").read_text()


def test_the_final_model_has_a_part_as_it_is_now_and_not_as_this_process_imported_it(
    tmp_path, images, space, monkeypatch
):
    code = "import sklearn.naive_bayes as b\ndef make(): return b.GaussianNB(var_smoothing={})"
    (tmp_path / "edited_part.py").write_text(code.format(0.5))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    search = {"model": "features", "space": space | {"classifier": "edited_part:make"}}
    spec = write_spec(tmp_path, {"one": search}, images, precision="fp32")
    farm.plan(spec)
    (tmp_path / "edited_part.py").write_text(code.format(0.125))
    run = farm.sweep(spec, out=tmp_path / "run", quiet=True)
    (file,) = run.path.glob("models/**/classifier.skops")
    assert load_classifier({file.name: file.read_bytes()}).estimator.var_smoothing == 0.125


def test_edited_code_outdates_its_trials_and_moved_weights_do_not(tmp_path, images, weights):
    def sweep(strength, file):
        body = f"import sklearn.linear_model as m\ndef make(): return m.LogisticRegression(alpha={strength})"
        (tmp_path / "mine.py").write_text(body)
        space = {
            "backbone": {"test_resnet": {"weights": file}},
            "image_size": 32,
            "classifier": ["mine:make", "knn"],
        }
        write_spec(
            tmp_path,
            {"one": {"model": "features", "scheduler": "none", "space": space}},
            images,
            precision="fp32",
        )
        result = run_farm("sweep", "spec.yaml", "--out=run", cwd=tmp_path)
        assert result.returncode == 0, result.stderr
        return farm.leaderboard(tmp_path / "run").set_index("classifier").trial_id, result.stderr

    shutil.copy(weights, tmp_path / "first.safetensors")
    before, _ = sweep(1, "first.safetensors")
    (tmp_path / "first.safetensors").rename(tmp_path / "second.safetensors")
    after, said = sweep(0.001, "second.safetensors")
    assert len(after) == 2 and after["knn"] == before["knn"] and after["mine:make"] != before["mine:make"]
    assert "1 stored trials are left out" in said and len(pd.read_parquet(tmp_path / "run/trials")) == 3
    result = run_farm("test", "run", "--trial", after["knn"], cwd=tmp_path)
    assert result.returncode == 0, result.stderr


def test_a_look_with_other_training_code_is_refused_and_leaves_the_leaderboard(project, monkeypatch):
    run = project / "runs/all"
    before = farm.leaderboard(run)
    monkeypatch.setattr("farm.training.trial.TRAINING_VERSION", 0)
    with pytest.raises(farm.FarmError, match="left as it was"):
        farm.test(run, data=project / "images", quiet=True)
    pd.testing.assert_frame_equal(farm.leaderboard(run), before)
