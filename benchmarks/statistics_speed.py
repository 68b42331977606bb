"""Time and memory of the statistics of a large run, and of the commands that read them.

    python -m benchmarks.statistics_speed                  1,000 trials on 10,000 images
    python -m benchmarks.statistics_speed --trials 18432 --images 2000 --classes 2

Every image is a group of its own, which is the slowest case. Each measurement is a new process, and
includes its imports. Exits with 1 if a target is missed.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TARGET_SECONDS = {(1000, 10_000): 30}
PUBLISH = (
    "import sys, farm; from farm.analysis.publish import publish; publish(farm.load_run(sys.argv[1]).folder)"
)


def build(path: Path, trials: int, images: int, classes: int) -> None:
    import numpy as np

    from benchmarks.statistics_runs import make_record, make_run, make_samples, predict, store

    ensembles = {"blend": {"method": "greedy"}, "top5": {"method": "top"}}
    samples = make_samples(images, classes=classes)
    folder, task = make_run(path, samples, ensembles=ensembles, steering_folds=2)
    random = np.random.default_rng(0)
    store(
        folder,
        (
            make_record(
                task,
                f"{number:012x}",
                {"optimizer": ("adam", "nadam")[number % 2], "width": number // 2},
                predict(random, task.labels, classes, random.uniform(1, 2)),
            )
            for number in range(trials)
        ),
    )


def timed(title: str, *arguments: str | Path) -> float:
    began = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - began
    busy = usage.ru_utime + usage.ru_stime
    if status:
        sys.exit(f"{title} failed.")
    print(f"{title:<28}{seconds:6.1f} s {busy:6.1f} s of CPU {usage.ru_maxrss / 1024:6.0f} MiB", flush=True)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--images", type=int, default=10_000)
    parser.add_argument("--classes", type=int, choices=(2, 3), default=3)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        run = Path(scratch) / "run"
        # In another process, because a child's peak memory starts from its parent's.
        builder = multiprocessing.Process(target=build, args=(run, given.trials, given.images, given.classes))
        builder.start()
        builder.join()
        seconds = timed("statistics", "-c", PUBLISH, run)
        timed("again, with nothing changed", "-c", PUBLISH, run)
        timed("farm leaderboard", "-m", "farm", "leaderboard", run)
        timed("farm query", "-m", "farm", "query", run, "SELECT max(auc) FROM leaderboard")
        timed("farm compare", "-m", "farm", "compare", run, "--by", "optimizer")
    sys.exit(seconds > TARGET_SECONDS.get((given.trials, given.images), seconds))


if __name__ == "__main__":
    main()
