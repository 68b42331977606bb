"""What picking the best of a sweep adds to its score, and what is left after the correction.

    python -m benchmarks.selection_bias [--sweeps 50] [SCENARIO]...

The real searcher, ASHA, store and ensembles run on simulated predictions for 600 images. The winner's
true AUC is its score on 10,000 more. Exits with 1 if useless models' corrected AUC is not 0.5 ± 0.02.
"""

import argparse
import json
import math
import sys
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.statistics_runs import make_run, make_samples, softmax
from farm.analysis.metrics import score
from farm.analysis.publish import publish
from farm.cache import Cache, digest
from farm.models.catalog import Backbone, Weights
from farm.search.backbones import Backbones
from farm.search.candidates import Resolver
from farm.search.coordinator import Coordinator, Flight
from farm.search.exploration import Exploration
from farm.search.history import History
from farm.search.rungs import Rungs
from farm.search.status import SweepProgress
from farm.search.trainable import curve_row
from farm.spec.search import SearchSpec, resolve_search
from farm.spec.space import Config
from farm.store.writer import Writer
from farm.training.task import Task
from farm.training.trial import Step

GROUPS, FRESH_GROUPS, SIZE, FOLDS = 300, 5000, 2, 5
BACKBONES = ["a", "b", "c", "d", "e", "f"]
SEARCHES = {
    "frozen": {
        "model": "features",
        "space": {
            "backbone": BACKBONES,
            "classifier": {"logistic": {"C": [0.01, 0.1, 1, 10]}, "svm": {}, "knn": {}},
        },
    },
    "tuned": {
        "model": "finetune",
        "sampler": "tpe",
        "trials": 40,
        "epochs": 3,
        "space": {
            "backbone": BACKBONES,
            "optimizer": ["sgdm", "adam", "nadam"],
            "lr": {"low": 1e-4, "high": 1e-2, "log": True},
        },
    },
}
ENSEMBLES = {
    "blend": {"method": "greedy"},
    "top5": {"method": "top"},
    "picked": {"method": "mean", "members": [{"search": ["frozen", "tuned"]}]},
}


@dataclass(frozen=True)
class Scenario:
    shared: float  # the share of a model's errors that come with its settings, and so recur in others
    skill: float = 0
    pruning: bool = True
    searches: tuple[str, ...] = ("frozen", "tuned")


SCENARIOS = {
    "useless": Scenario(shared=0),
    "useless-related": Scenario(shared=0.8),
    "useless-related-tpe": Scenario(shared=0.8, searches=("tuned",)),
    "useless-related-tpe-unpruned": Scenario(shared=0.8, pruning=False, searches=("tuned",)),
    "skilled-related": Scenario(shared=0.8, skill=1.2),
}


class _NoBackbones(Backbones):
    def describe(self, name: str, size: object) -> Backbone:
        return Backbone(name, 224, (0.5,), (0.5,), 4, False, None, None)

    def weights(self, backbone: Backbone, file: str, seed: int) -> Weights:
        return Weights(Path(backbone.name), backbone.name)


class World:
    """What each configuration predicts, for the run's images and then for fresh ones."""

    def __init__(self, scenario: Scenario, seed: int) -> None:
        self.scenario, self.seed = scenario, seed
        self.group = np.repeat(np.arange(GROUPS + FRESH_GROUPS), SIZE)
        self.labels = self.group % 2
        self._trait = cache(self._draw_trait)

    def _draw_trait(self, name: str) -> tuple[np.ndarray, float]:
        """Errors of unit variance, half of it shared within a group, and an effect on skill."""
        random = np.random.default_rng([self.seed, int(digest(name), 16)])
        errors = random.normal(size=self.group[-1] + 1)[self.group] + random.normal(size=len(self.group))
        return errors / 2**0.5, random.normal()

    def predict(self, config: Config) -> np.ndarray:
        names = [
            f"{axis}={config[axis]}" for axis in ("backbone", "classifier", "optimizer") if axis in config
        ]
        if "lr" in config:
            names.append(f"lr={round(2 * math.log10(config['lr']))}")
        errors, effect = (
            sum(parts) / len(names) ** 0.5 for parts in zip(*map(self._trait, names), strict=True)
        )
        own, shared = self._draw_trait(json.dumps(config, sort_keys=True))[0], self.scenario.shared
        # Skilled models also agree on which images are hard, which keeps ensembles from being perfect.
        noise = shared**0.5 * errors + (1 - shared) ** 0.5 * own
        if self.scenario.skill:
            noise = (noise + 2 * self._trait("images")[0]) / 5**0.5
        logit = self.scenario.skill * (1 + 0.05 * effect) * (self.labels - 0.5) + noise
        return softmax(np.stack([np.zeros_like(logit), logit], 1))


def sweep(path: Path, scenario: Scenario, seed: int) -> dict[str, Any]:
    """The summary of one simulated sweep, with the winner's `true` AUC."""
    scheduler = {} if scenario.pruning else {"scheduler": "none"}
    searches = [
        resolve_search(name, SearchSpec(**SEARCHES[name] | scheduler), FOLDS, path)
        for name in scenario.searches
    ]
    folder, task = make_run(path, make_samples(GROUPS, size=SIZE), ensembles=ENSEMBLES)
    world, history = World(scenario, seed), History.read(folder, "auc", searches, retry_failed=False)
    resolver = Resolver("simulated", task.fingerprint, seed, "fp32", _NoBackbones(Cache(path / "cache")))
    explorations = [Exploration(search, resolver, history) for search in searches]
    writer = Writer(folder)
    writer.update_facts(steering_folds=max(each.folds_seen(task) for each in explorations))
    coordinator = Coordinator(explorations, history, task, writer, SweepProgress(), lambda: None)
    rungs = {each.search.name: Rungs(each, history) for each in explorations}
    while flight := coordinator.start(explorations):
        probabilities = world.predict(flight.trial.config)[: len(task.labels)]
        survives = _run(flight, probabilities, task, rungs[flight.exploration.search.name])
        coordinator.finish(flight.trial.id, probabilities=probabilities if survives else None)
    coordinator.tick(last=True)
    summary = publish(folder)
    members = json.loads(folder.table("leaderboard")["members"][0].as_py() or "null") or {
        summary["winner"]: 1
    }
    configs = {each: json.loads(history.finished[each].row["config"]) for each in members}
    final = sum(weight * world.predict(configs[each]) for each, weight in members.items())
    return summary | {"true": score(world.labels[len(task.labels) :], final[len(task.labels) :], 1)["auc"]}


def _run(flight: Flight, probabilities: np.ndarray, task: Task, rungs: Rungs) -> bool:
    """Every epoch predicts what the last will, so pruning keeps exactly the lucky trials."""
    for fold in range(task.folds):
        for epoch in range(1, flight.trial.steps_per_fold + 1):
            step = Step(fold, epoch if flight.trial.network else None, probabilities[task.split(fold)[1]])
            flight.curve.append(curve_row(step, task, "auc") | {"seconds": 0.0})
            if rungs.stops(flight):
                return False
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sweeps", type=int, default=50)
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=", ".join(SCENARIOS))
    given, missed = parser.parse_args(), False
    print(f"{'':<30} true    raw  corrected  its error  interval covers  ensemble wins")
    for name in given.scenarios or SCENARIOS:
        with tempfile.TemporaryDirectory() as scratch:
            runs = [sweep(Path(scratch) / str(seed), SCENARIOS[name], seed) for seed in range(given.sweeps)]
        true = np.array([run["true"] for run in runs])
        raw, corrected = (np.array([run[kind]["auc"] for run in runs]) for kind in ("raw", "corrected"))
        low, high = np.transpose([run["corrected_interval"]["auc"] for run in runs])
        error = (corrected - true).std(ddof=1) / len(runs) ** 0.5
        print(
            f"{name:<30}{true.mean():.3f}  {raw.mean():.3f}  {corrected.mean():9.3f}  {error:9.3f}  "
            f"{np.mean((low <= true) & (true <= high)):15.0%}  "
            f"{np.mean([run['winner'].startswith('ens') for run in runs]):13.0%}",
            flush=True,
        )
        missed |= not SCENARIOS[name].skill and abs(corrected.mean() - 0.5) > 0.02
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
