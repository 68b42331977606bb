"""What ASHA saves, and what it costs the winner: a spec with pruning and without, over many splits.

    python -m benchmarks.pruning SPEC --data DATA [--seeds 20] [--set KEY=VALUE]...

Exits with 1 if the best complete trial is on average more than 0.005 worse with pruning.
"""

import argparse
import sys
import tempfile

import pandas as pd

import farm
from farm.search.runtime import loopback_only

MOST_LOST = 0.005


def both_ways(spec, data, overrides):
    """The second sweep goes on in the same folder, so it runs only the trials that the first one pruned."""
    searches, row = farm.plan(spec, data=data, overrides=overrides).searches, {}
    if any(search.sampler != "grid" or search.trials < search.combinations for search in searches):
        sys.exit("Only a whole grid runs the same trials both ways.")
    names = [search.name for search in searches]
    with tempfile.TemporaryDirectory() as out:
        for way, more in (("pruned", []), ("whole", [f"searches.{name}.scheduler=none" for name in names])):
            run = farm.sweep(spec, data=data, out=out, overrides=[*overrides, *more], quiet=True)
            row |= {f"{way} best": run.trials[run.facts["metric"]].max(), f"{way} steps": len(run.curves)}
            row[f"{way} seconds"] = run.trials.seconds.sum()
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("spec")
    parser.add_argument("--data")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--set", action="append", default=[])
    given, rows = parser.parse_args(), []
    with loopback_only():
        import ray

        ray.init("local", log_to_driver=False, include_dashboard=False)
        for seed in range(given.seeds):
            rows.append(both_ways(given.spec, given.data, [*given.set, f"split.seed={seed}"]))
            print(seed, {name: round(float(value), 4) for name, value in rows[-1].items()}, flush=True)
    table = pd.DataFrame(rows)
    lost = table["whole best"] - table["pruned best"]
    print(f"The best trial was pruned on {(lost > 0).sum()} of {len(lost)} splits.")
    print(f"Score lost: {lost.mean():.4f} on average (target {MOST_LOST}), {lost.max():.4f} at most.")
    for cost in ("steps", "seconds"):
        saved = 1 - table[f"pruned {cost}"] / table[f"whole {cost}"]
        print(f"Pruning saves {saved.median():.0%} of the trials' {cost}, in the median.")
    sys.exit(bool(lost.mean() > MOST_LOST))


if __name__ == "__main__":
    main()
