"""farm and stock Ray Tune in turn, on the same folds: whole-process time, and the quality of the answer.

    python -m benchmarks.side_by_side --busi BUSI --idc IDC [--pairs 3] [--fp32] [JOB]...

Download the weights first, by running the specs in yardstick/ once. Each pair has its own seed and an empty
cache. --fp32 also times farm with bf16 off. Exits with 1 if a target is missed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from huggingface_hub.constants import HF_HOME

import farm

YARDSTICK = Path(__file__).parent / "yardstick"
SPEED_UPS = {"features": 5, "vanilla": 3, "finetune": 2.5}
MOST_AUC_LOST = {"best": 0.01, "mean": 0.015, "classifier": 0.02}


def timed(command, scratch, cache):
    """Stock Ray asks no cloud metadata address where it runs if its home has a cluster file."""
    home = scratch / "home"
    home.mkdir(exist_ok=True)
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    settings = {
        "HOME": str(home),
        "HF_HOME": HF_HOME,
        "HF_HUB_OFFLINE": "1",
        "FARM_CACHE": str(scratch / cache),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    }
    began = time.perf_counter()
    done = subprocess.run(
        [sys.executable, *map(str, command)], env=os.environ | settings, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - began, done.stdout


def pair(job, data, seed, scratch, fp32):
    """Seconds for each side, and how much lower farm's AUCs are."""

    def sweep(name, cache, *settings):
        options = [
            "--data",
            data,
            "--out",
            scratch / name,
            *(f"--set={s}" for s in (f"seed={seed}", *settings)),
        ]
        seconds, _ = timed(["-m", "farm", "sweep", YARDSTICK / f"{job}.yaml", *options], scratch, cache)
        return seconds, farm.load_run(scratch / name).leaderboard

    row = {}
    row["farm"], ours = sweep("run", "cache")
    command = [YARDSTICK / "plain_tune.py", job, data, "--samples", scratch / "run/samples.parquet"]
    row["yardstick"], printed = timed([*command, "--seed", seed], scratch, "cache")
    theirs = pd.DataFrame(json.loads(printed.splitlines()[-1])["trials"])
    if fp32:
        row["farm in fp32"], _ = sweep("fp32", "another cache", "precision=fp32")
    if job != "features":
        return row | {"mean": theirs.auc.mean() - ours.auc.mean()}
    _, unpruned = sweep("unpruned", "cache", "searches.frozen.scheduler=none")
    lost = theirs.groupby("classifier").auc.mean() - unpruned.groupby("classifier").auc.mean()
    return row | {"best": theirs.auc.max() - ours.auc.max()} | dict(lost.add_prefix("classifier "))


def report(job, pairs):
    """Prints a job's figures, and returns whether they meet its targets."""
    met = True
    for side in pairs.filter(like="farm"):
        ratio = (pairs.yardstick / pairs[side]).median()
        print(
            f"{job}: {side} {pairs[side].median():.0f} s, yardstick {pairs.yardstick.median():.0f} s: ",
            end="",
        )
        print(f"{ratio:.2f}×" + f" (target {SPEED_UPS[job]})" * (side == "farm"))
        met &= side != "farm" or ratio >= SPEED_UPS[job]
    for kind, most in MOST_AUC_LOST.items():
        if len(lost := pairs.filter(regex=f"^{kind}").mean()):
            print(f"{job}: {lost.idxmax()} AUC {-lost.max():+.4f} against the yardstick (target -{most})")
            met &= lost.max() <= most
    return met


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=", ".join(SPEED_UPS))
    parser.add_argument("--busi", type=Path, required=True)
    parser.add_argument("--idc", type=Path, required=True)
    parser.add_argument("--pairs", type=int, default=3)
    parser.add_argument("--fp32", action="store_true")
    given, met = parser.parse_args(), True
    if unknown := set(given.jobs) - set(SPEED_UPS):
        parser.error(f"there is no job {min(unknown)!r}")
    for job in given.jobs or SPEED_UPS:
        rows, data = [], (given.idc if job == "vanilla" else given.busi).resolve()
        for seed in range(given.pairs):
            with tempfile.TemporaryDirectory() as scratch:
                rows.append(pair(job, data, seed, Path(scratch), given.fp32))
        met &= report(job, pd.DataFrame(rows))
    sys.exit(not met)


if __name__ == "__main__":
    main()
