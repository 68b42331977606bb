"""How many vanilla CNNs a timed search tries, and whether its winner is any better on the sealed test.

    python -m benchmarks.vanilla_search IDC_FOLDER [--out runs] [--budget 30m]

The winner, the base network and the best of 10 random draws are each trained again on all unsealed images
under three new seeds. Run folders that are already under --out are used as they are.
"""

import argparse
import json
import multiprocessing
import os
from pathlib import Path

import numpy as np
from scipy import stats
from sklearn.metrics import accuracy_score, roc_auc_score

import farm
from farm.spec.optimizers import OPTIMIZERS
from farm.spec.vanilla import SHAPE

SEEDS, RESAMPLES, TARGET = (1, 2, 3), 1000, 300
TEN_DRAWS = [
    "budget=null",
    *(f"searches.vanilla.{s}" for s in ("sampler=random", "trials=10", "scheduler=none")),
]
BASE = {name: parameter.default for name, parameter in SHAPE.items()} | {"optimizer": "adam", "lr": 1e-3}


def swept(path, **options):
    if (path / "test_predictions.parquet").exists():
        return farm.load_run(path)
    return farm.sweep("vanilla_cnn", out=path, **options)


def winner_of(run):
    return json.loads(run.trials.set_index("trial_id").config[run.summary["winner"]])


def retrained(path, config, seed):
    """The probability of the positive class for each sealed image."""
    from farm.training.final import predict_sealed, refit
    from tests.making import Bench

    bench = Bench(path / "spec.yaml", precision=farm.load_run(path).facts["hardware"]["precision"])
    trial = bench.resolver.trial(bench.spec.searches[0], config | {"seed": seed})
    files = refit(trial, bench.task, bench.supplies)
    return predict_sealed(trial, bench.task, bench.supplies, files)[:, 1]


def scores(labels, answers, weights):
    """AUC and accuracy, as means over the seeds."""
    return np.mean(
        [
            [
                roc_auc_score(labels, p, sample_weight=weights),
                accuracy_score(labels, p > 0.5, sample_weight=weights),
            ]
            for p in answers
        ],
        0,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--out", type=Path, default=Path("runs"))
    parser.add_argument("--budget")
    given = parser.parse_args()
    search = swept(given.out / "vanilla_cnn", data=given.data, budget=given.budget)
    draws = swept(given.out / "vanilla_draws", data=given.data, overrides=TEN_DRAWS)
    print(
        f"{len(search.trials)} configurations, target {TARGET}", search.trials.status.value_counts().to_dict()
    )

    configs = {"winner": winner_of(search), "best of 10": winner_of(draws)}
    configs["base"] = {k: v for k, v in configs["winner"].items() if not k.startswith("optimizer.")} | BASE
    configs["base"] |= {f"optimizer.adam.{k}": v.default for k, v in OPTIMIZERS["adam"].parameters.items()}
    os.environ["OMP_NUM_THREADS"] = "1"
    with multiprocessing.Pool() as pool:
        jobs = [(search.path, config, seed) for config in configs.values() for seed in SEEDS]
        answers = np.reshape(pool.starmap(retrained, jobs, chunksize=1), (len(configs), len(SEEDS), -1))

    sealed = search.samples[search.samples.fold.isna()]
    labels = (sealed.label == search.facts["positive"]).to_numpy()
    names, group = np.unique(sealed.group, return_inverse=True)
    drawn = np.random.default_rng(0).multinomial(len(names), np.full(len(names), 1 / len(names)), RESAMPLES)
    plain = np.array([scores(labels, each, None) for each in answers])
    resampled = np.array([[scores(labels, each, weights[group]) for weights in drawn] for each in answers])
    print(f"{len(labels)} sealed images in {len(names)} groups")
    for index, (name, config) in enumerate(configs.items()):
        each_seed = [round(roc_auc_score(labels, p), 3) for p in answers[index]]
        print(f"{name}: auc {plain[index, 0]:.3f} {each_seed}, accuracy {plain[index, 1]:.3f}")
        print("   ", {key: config[key] for key in BASE})
        if index:
            gap = plain[0] - plain[index]
            reach = stats.t.ppf(0.975, len(names) - 1) * (resampled[0] - resampled[index]).std(0, ddof=1)
            for metric, middle, half in zip(("auc", "accuracy"), gap, reach, strict=True):
                print(f"    the winner's lead in {metric}: {middle:+.3f} ± {half:.3f} (95%)")
    raise SystemExit(len(search.trials) < TARGET)


if __name__ == "__main__":
    main()
