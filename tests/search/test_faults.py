import json
import os
import signal
import subprocess
import time

import numpy as np
import psutil
import pytest

import farm
from benchmarks import faults
from farm import FarmError
from farm.search.runtime import loopback_only
from farm.store.checkpoints import Checkpoints
from tests.making import Bench, write_spec

pytestmark = pytest.mark.usefixtures("own_parts")


def test_kills_at_random_moments_lose_and_double_nothing(tmp_path):
    tally = faults.torment(tmp_path, kills=2, seed=0)
    assert tally["driver kills"] and tally["worker kills"] and tally["trials"]


def test_a_hang_meets_the_time_limit_and_a_trial_that_keeps_dying_fails_alone(tmp_path, images, space):
    classifiers = ["knn", "tests.own_parts:hangs", "tests.own_parts:always_dies"]
    search = {"model": "features", "scheduler": "none", "space": space | {"classifier": "knn"}}
    spec = write_spec(tmp_path, {"one": search}, images, precision="fp32")
    bench = Bench(spec)
    bench.pooled(bench.trials[0])  # so that no step has to extract features within the limit
    more = {"searches.one.space.classifier": classifiers, "searches.one.time_limit": "15s"}
    trials = farm.sweep(spec, out=tmp_path / "run", overrides=more, quiet=True).trials
    errors = dict(zip((json.loads(each)["classifier"] for each in trials.config), trials.error, strict=True))
    assert list(trials.status).count("complete") == 1
    assert "still running after 15 s" in errors[classifiers[1]] and "died 3 times" in errors[classifiers[2]]


def test_a_worker_that_dies_after_its_last_report_costs_one_more_try(tmp_path, images, space, monkeypatch):
    with loopback_only():
        from farm.search import tuning
    record, killed = tuning._Recording.on_trial_result, []

    def kill_first(self, iteration, trials, trial, result, **info):
        if "outcome" in result and not killed:
            killed.append(psutil.Process(result["pid"]))
            killed[0].kill()
            psutil.wait_procs(killed, timeout=3)
        record(self, iteration, trials, trial, result, **info)

    monkeypatch.setattr(tuning._Recording, "on_trial_result", kill_first)
    search = {"model": "features", "space": space}
    spec = write_spec(tmp_path, {"one": search}, images, split={"folds": 2, "test": 0})
    assert list(farm.sweep(spec, out=tmp_path / "run", quiet=True).trials.status) == ["complete"]
    assert killed


def test_a_full_disk_stops_the_sweep_and_fails_no_trial(tmp_path, images, space):
    search = {"model": "features", "space": space | {"classifier": "tests.own_parts:disk_full"}}
    with pytest.raises(FarmError, match="A disk is full"):
        farm.sweep(
            write_spec(tmp_path, {"one": search}, images, precision="fp32"), out=tmp_path / "run", quiet=True
        )
    assert farm.load_run(tmp_path / "run").trials.empty


def test_an_interrupted_trial_goes_on_from_its_checkpoint_whatever_the_sampler_draws(tmp_path, images):
    search = {"model": "vanilla", "sampler": "tpe", "trials": 1, "epochs": 20, "scheduler": "none"}
    search["space"] = {"lr": {"low": 1e-4, "high": 1e-2}, "batch_size": 2}
    spec = write_spec(tmp_path, {"one": search}, images, split={"folds": 2, "test": 0}, precision="fp32")
    run = tmp_path / "run"
    process = subprocess.Popen(faults.command("sweep", spec, "--out", run), stderr=subprocess.DEVNULL)
    while not (saved := list(run.glob("checkpoints/*.safetensors"))):
        assert process.poll() is None
        time.sleep(0.02)
    os.kill(process.pid, signal.SIGINT)
    assert process.wait(120) == 130
    before = Checkpoints(run).read(saved[0].stem).curve
    resumed = farm.sweep(spec, out=run, overrides=["searches.one.sampler=qmc"], quiet=True)
    assert list(resumed.trials.trial_id) == [saved[0].stem] and not list(run.glob("checkpoints/*"))
    curve = resumed.folder.table("curves").to_pandas()
    assert list(curve.epoch) == [*range(1, 21)] * 2
    np.testing.assert_array_equal(curve.seconds[: len(before)], [row["seconds"] for row in before])
