"""Time the report of a simulated run: writing it, and using it in Chromium.

    python -m benchmarks.report_size --trials 18432

The run is a grid over a small network's settings, with five folds of 780 images. No trial is pruned,
which gives the longest leaderboard. Exits with 1 if a target is missed.
"""

import argparse
import itertools
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from farm.reporting import write_report
from farm.store.folder import RunFolder
from tests.reporting.browser import chromium
from tests.reporting.runs import Sketch, make_run

GRID = {
    "activation": ["relu", "elu"],
    "optimizer": ["sgdm", "adam", "nadam", "rmsprop"],
    "units": [64, 128, 256, 512],
    "dropout1": [0.1, 0.3, 0.5],
    "dropout2": [0.1, 0.3, 0.5],
    "filters1": [16, 32, 64, 128],
    "filters2": [32, 64, 128, 256],
    "kernel1": [3, 5],
    "kernel2": [3, 5],
}
REPEATS = 3


def seconds(action: Callable[[], object]) -> float:
    times = []
    for _ in range(REPEATS):
        began = time.perf_counter()
        action()
        times.append(time.perf_counter() - began)
    return median(times)


def simulate(path: Path, trials: int) -> None:
    points = itertools.islice(itertools.product(*reversed(GRID.values())), trials)
    configs = (dict(zip(reversed(GRID), point, strict=True)) for point in points)
    sketches = [
        Sketch(each, 1 + each["units"] / 1000, search="grid", model="vanilla", epochs=4) for each in configs
    ]
    make_run(path, sketches, images=780, folds=5)


def measure(path: Path) -> dict[str, tuple[float, float]]:
    """Each step's seconds, and its target."""
    folder = RunFolder(path)
    large = len(folder.table("trials", ["trial_id"])) > 1000
    command = [sys.executable, "-c", f"from farm.reporting.api import report; report({str(path)!r})"]
    times = {
        "write, as a sweep does at its end": (seconds(lambda: write_report(folder)), 10 if large else 0.5),
        "write, in a new process": (
            seconds(lambda: subprocess.run(command, check=True)),
            10 if large else 1.5,
        ),
    }
    with chromium() as browser:
        page, words = browser.new_page(), itertools.cycle(["adam", "units=128", "relu 0.3"])

        def painted(action: Callable[[], object]) -> float:
            frame = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
            return seconds(lambda: (action(), page.evaluate(frame)))

        times["open"] = painted(lambda: page.goto((path / "report.html").as_uri())), 2
        times["sort"] = painted(lambda: page.click("th[data-column=accuracy]")), 0.3
        times["filter"] = painted(lambda: page.fill("#filter", next(words))), 0.3
    return times


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trials", type=int, default=18_432)
    parser.add_argument(
        "--run", type=Path, help="Time this run; it is simulated there first if it is missing."
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        path = (arguments.run or Path(scratch) / "run").resolve()
        if not path.exists():
            simulate(path, arguments.trials)
        times = measure(path)
        print(f"report.html: {(path / 'report.html').stat().st_size / 1e6:.2f} MB")
    for step, (taken, target) in times.items():
        print(f"{step}: {taken:.2f} s (target {target} s)")
    return any(taken > target for taken, target in times.values())


if __name__ == "__main__":
    sys.exit(main())
