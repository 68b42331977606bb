"""All 18,432 combinations through Tune and the store, with the training step made trivial.

python -m benchmarks.grid_overhead IDC_FOLDER
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import farm
from farm.search.runtime import loopback_only


def untrained_steps(trial, task, supplies, course):
    from farm.training.trial import Step

    random = np.random.default_rng(int(trial.id, 16))
    probabilities = random.dirichlet(np.ones(len(task.classes)), len(task.split(0)[1]))
    yield Step(0, 1, probabilities, final=probabilities)


def skip_training():
    with loopback_only():  # as in a sweep, Ray must be imported under its settings
        from farm.search import trainable, tuning

    class Untrained(trainable.TrialActor):
        def setup(self, config, **given):
            from farm.search import trainable

            trainable.trial_steps = untrained_steps
            super().setup(config, **given)

    tuning.TrialActor = Untrained


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--set", action="append", default=[], help="as in farm sweep, to try a part of it")
    arguments = parser.parse_args()
    skip_training()
    settings = ["sampler=grid", "scheduler=none", "epochs=1"]
    overrides = ["budget=null", *(f"searches.vanilla.{setting}" for setting in settings), *arguments.set]
    with tempfile.TemporaryDirectory() as scratch:
        began = time.perf_counter()
        run = farm.sweep("vanilla_cnn", data=arguments.data, out=Path(scratch) / "run", overrides=overrides)
        seconds = time.perf_counter() - began
        memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        began = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "farm", "leaderboard", run.path], check=True, capture_output=True
        )
        reading = time.perf_counter() - began
        ended = run.trials.finished.sort_values()
        first, last = ((ended.iloc[b] - ended.iloc[a]).total_seconds() for a, b in ((0, 1000), (-1001, -1)))
        rows = run.leaderboard.trial_id.nunique()
        figures = [
            ("distinct rows", rows, rows == 18_432, "18,432"),
            ("ms a trial, whole command", (each := 1000 * seconds / rows), each <= 30, "30"),
            ("last thousand over first", last / first, last / first <= 1.5, "1.5"),
            ("GB on the driver", memory, memory < 2, "2"),
            ("files", (files := sum(path.is_file() for path in run.path.rglob("*"))), files <= 300, "300"),
            ("s for farm leaderboard", reading, reading < 2, "2"),
        ]
    for name, value, met, target in figures:
        print(f"{name:28}{value:>10.5g}  target {target}{'' if met else '  MISSED'}")
    sys.exit(not all(met for _, _, met, _ in figures))


if __name__ == "__main__":
    main()
