"""Kill a sweep's driver or its workers at random moments, and check the run folder after each.

    python -m benchmarks.faults [--kills 30] [--seed 0]

No stored trial may be lost, changed or doubled, none may fail, and every Parquet file must read. In the
end, the networks must predict exactly what they do when nothing disturbs them.
"""

import argparse
import contextlib
import os
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from tests.making import draw_images, save_weights, write_spec

# Checkpoints are taken at every step, so that short trials are resumed as long ones would be.
DRIVER = (
    "from farm.search import dispatch; dispatch.CHECKPOINT_SECONDS = 0; from farm.cli import main; main()"
)
MORE_TRIALS = {"frozen": 10, "networks": 3}  # each time that the sweep gets to its end


def command(*arguments):
    return [sys.executable, "-c", DRIVER, *map(str, arguments)]


def make_spec(folder):
    images, weights = draw_images(folder / "images"), save_weights("test_resnet", folder / "w.safetensors")
    frozen = {
        "backbone": {"test_resnet": {"weights": str(weights)}},
        "image_size": 32,
        "classifier": {"logistic": {"C": {"low": 1e-3, "high": 1, "log": True}}},
    }
    networks = {"lr": {"low": 1e-4, "high": 1e-2, "log": True}, "batch_size": 4, "augmentation": "flips"}
    searches = {
        "networks": {"model": "vanilla", "sampler": "tpe", "trials": 1, "epochs": 9, "space": networks},
        "frozen": {"model": "features", "sampler": "tpe", "trials": 1, "space": frozen},
    }
    return write_spec(folder, searches, images)


def check(run, before):
    """The stored trials, which must include those stored `before`."""
    if not (run / "run.json").exists():
        assert not before
        return {}
    for file in run.rglob("*.parquet"):
        pd.read_parquet(file)
    trials, curves, predictions = (
        pd.read_parquet(run / name) for name in ("trials", "curves", "predictions")
    )
    now = dict(zip(trials.trial_id, trials.finished, strict=True))
    assert len(now) == len(trials), "a trial is doubled"
    assert before.items() <= now.items(), "a finished trial is lost, or ran again"
    assert "failed" not in set(trials.status), list(trials.error.dropna())
    assert not curves.duplicated(["trial_id", "fold", "epoch"]).any() and set(now) <= set(curves.trial_id)
    held_out, rows = pd.read_parquet(run / "samples.parquet").fold.count(), Counter(predictions.trial_id)
    assert all(rows[each] == held_out for each in trials.trial_id[trials.status == "complete"])
    return now


def workers_of(driver):
    """The title of each of Ray's workers that is at work."""
    found = {}
    with contextlib.suppress(psutil.Error):
        for child in driver.children(recursive=True):
            title = " ".join(child.cmdline()).strip()
            if title.startswith("ray::") and not title.endswith(("IDLE", "Agent")):
                found[child] = title
    return found


def end(driver):
    """Kill the driver, and then what it leaves behind."""
    with contextlib.suppress(psutil.NoSuchProcess):
        for process in [driver, *driver.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
    driver.wait()


def torment(folder, kills, seed):
    chance, spec, run = random.Random(seed), make_spec(folder), folder / "run"
    tally, stored, rounds, driver = Counter(), {}, 1, None
    targets = [("driver", "worker")[number % 2] for number in range(kills)]
    chance.shuffle(targets)

    def start():
        sizes = [f"--set=searches.{name}.trials={more * rounds}" for name, more in MORE_TRIALS.items()]
        with (folder / "log").open("w") as log:
            return psutil.Popen(command("sweep", spec, "--out", run, *sizes), stdout=log, stderr=log)

    try:
        while targets:
            driver = driver or start()
            # Most kills wait for trials to run. The others also meet the start of a sweep.
            if chance.random() < 0.8:
                while driver.poll() is None and not any(
                    "Trainable" in each for each in workers_of(driver).values()
                ):
                    time.sleep(0.2)
            with contextlib.suppress(psutil.TimeoutExpired):
                driver.wait(chance.uniform(0, 8))
            if driver.poll() is not None:
                assert driver.wait() == 0, (folder / "log").read_text()
                driver, rounds = None, rounds + 1
            elif targets[-1] == "driver":
                end(driver)
                driver = None
                tally[f"{targets.pop()} kills"] += 1
                tally["checkpoints left by a driver"] += len(list(run.glob("checkpoints/*.safetensors")))
            elif workers := workers_of(driver):
                with contextlib.suppress(psutil.NoSuchProcess):
                    chance.choice(list(workers)).kill()
                    tally[f"{targets.pop()} kills"] += 1
                continue  # files are checked at rest, as pandas reads a file in several goes
            stored = check(run, stored)
        driver = driver or start()
        assert driver.wait(600) == 0, (folder / "log").read_text()
    finally:
        if driver:
            end(driver)
    tally["trials"] = len(check(run, stored))
    assert tally["trials"] == rounds * sum(MORE_TRIALS.values())
    tally["networks equal to an undisturbed run"] = compare_with_undisturbed(spec, run)
    return tally


def compare_with_undisturbed(spec, run):
    import torch

    from tests.making import Bench

    trials, predictions = pd.read_parquet(run / "trials"), pd.read_parquet(run / "predictions")
    rows = trials.query("status == 'complete' and model == 'vanilla'").to_dict("records")
    bench, threads = Bench(spec), torch.get_num_threads()
    torch.set_num_threads(1)  # as in a trial
    for row in rows:
        trial = bench.resolver.stored(row | {"epochs": int(row["epochs"])}, {})
        own = predictions[predictions.trial_id == trial.id].set_index("sample_id").probabilities
        for step in bench.steps(trial):
            if step.final is not None:
                np.testing.assert_array_equal(np.stack(own[bench.task.split(step.fold)[1]]), step.final)
    torch.set_num_threads(threads)
    return len(rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kills", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FARM_CACHE"] = str(Path(scratch) / "cache")
        for name, count in sorted(torment(Path(scratch), given.kills, given.seed).items()):
            print(f"{name:40}{count:>5}")


if __name__ == "__main__":
    main()
