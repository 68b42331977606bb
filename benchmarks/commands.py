"""The whole-process time of each command and of its Python twin.

    python -m benchmarks.commands [FOLDERS] [--times 10]

It sweeps the quickstart's searches over a folder of images for each class, or over the quickstart's own
phantoms. --times multiplies the images, bending each copy in its own way. Each interface starts with an empty
cache, and runs the commands in the order shown. Exits with 1 if a target is missed.
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from farm.cache import Cache
from farm.data.dataset import load_dataset
from farm.progress import Progress
from farm.spec.loading import load_spec

SQL = "SELECT configuration, auc FROM leaderboard"
SWEEP = (
    "sweep quickstart --set 'data={layout: folders}' --data ../images --out run",
    "sweep('quickstart', overrides=['data={layout: folders}'], data='../images', out='run')",
)
COMMANDS = {
    "--help": ("--help", "__doc__"),
    "init": ("init ../images --out spec.yaml", "init('../images', out='spec.yaml')"),
    "audit": ("audit ../images --out audit", "audit('../images', out='audit')"),
    "first --dry-run": ("sweep quickstart --dry-run", "plan('quickstart')"),
    "--dry-run": ("sweep quickstart --dry-run", "plan('quickstart')"),
    "sweep": SWEEP,
    "sweep again": SWEEP,
    "leaderboard": ("leaderboard run", "leaderboard('run')"),
    "query": (f"query run '{SQL}'", f"query('run', '{SQL}')"),
    "compare": ("compare run --trial 1 --trial 2", "compare('run', trials=[1, 2])"),
    "test": ("test run", "test('run')"),
    "report": ("report run", "report('run')"),
    "export": ("export run --out model", "export('run', 'model')"),
    "predict": ("predict model ../images --out rows.csv", "predict('model', '../images')"),
    "evaluate": ("evaluate model --data ../images", "evaluate('model', '../images')"),
    "explain 5": ("explain model ../five --out maps", "explain('model', '../five', 'maps')"),
}
TARGETS = {"--help": 1, "--dry-run": 1, "leaderboard": 1, "query": 1, "sweep again": 5}


def write_images(scratch, source, times):
    spec = load_spec("quickstart", source, ["data={layout: folders}"] if source else [])
    dataset = load_dataset(spec.data, spec.split, Cache(scratch / "cache"), Progress())
    random = np.random.default_rng(0)
    for number, label in enumerate(dataset.samples["label"].to_pylist()):
        image = dataset.images[number]
        size = image.shape[1::-1]
        grid = np.dstack(np.meshgrid(*map(np.arange, size)))
        for copy in range(times):
            bend = cv2.resize(random.normal(0, 0.05, (5, 5, 2)), size, interpolation=cv2.INTER_CUBIC) * size
            places = (grid + bend * bool(copy)).astype(np.float32)
            bent = cv2.remap(image, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
            for folder in [f"images/{label}", *["five"] * (number < 5 and not copy)]:
                (scratch / folder).mkdir(parents=True, exist_ok=True)
                cv2.imwrite(str(scratch / folder / f"{number}-{copy}.png"), bent)
    return len(dataset.images) * times


def timed(arguments, folder):
    folder.mkdir(exist_ok=True)
    settings = os.environ | {"FARM_CACHE": str(folder / "cache")}
    began = time.perf_counter()
    done = subprocess.run([sys.executable, *arguments], cwd=folder, env=settings, capture_output=True)
    if done.returncode:
        sys.exit(done.stderr.decode())
    return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--times", type=int, default=1)
    given, met = parser.parse_args(), True
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        print(f"{write_images(scratch, given.data, given.times):,} images\n{'':16}{'farm':>8}{'Python':>8}")
        for job, (command, call) in COMMANDS.items():
            shell = timed(["-m", "farm", *shlex.split(command)], scratch / "shell")
            python = timed(["-c", f"import farm; farm.{call}"], scratch / "python")
            missed = shell > TARGETS.get(job, shell)
            print(f"{job:16}{shell:8.2f}{python:8.2f}{'  MISSED' * missed}", flush=True)
            met &= not missed
    sys.exit(not met)


if __name__ == "__main__":
    main()
