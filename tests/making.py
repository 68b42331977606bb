"""Small data sets, weights, specs and trials for the tests."""

import itertools
import json
import subprocess
import sys

import numpy as np
from PIL import Image


def draw_images(folder, per_class=30, classes=("benign", "malignant"), signal=1.0):
    """Noise whose stripes grow stronger from class to class."""
    random = np.random.default_rng(0)
    for index, name in enumerate(classes):
        (folder / name).mkdir(parents=True)
        for number in range(per_class):
            stripes = (
                np.sin(np.arange(40) + random.uniform(0, 6)) * 25 * (signal * index + random.uniform(0, 1.3))
            )
            pixels = random.normal(120, 25, (40, 40)) + stripes
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / name / f"{number}.png")
    return folder


def save_weights(name, path, seed=0):
    import timm
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(seed)
    model = timm.create_model(name)
    with torch.no_grad():  # so that BatchNorm's statistics are not the trivial ones
        model(torch.randn(4, *model.pretrained_cfg["input_size"]))
    save_file(model.state_dict(), path)
    return path


def write_spec(folder, searches, data=None, **settings):
    spec = {"split": {"folds": 3, "test": 0.2}, "searches": searches, **settings}
    if data:
        spec["data"] = data if isinstance(data, dict) else {"path": str(data)}
    path = folder / "spec.yaml"
    path.write_text(json.dumps(spec, indent=1))
    return path


def farm_command(*arguments):
    return [sys.executable, "-m", "farm", *map(str, arguments)]


def run_farm(*arguments, **options):
    return subprocess.run(farm_command(*arguments), capture_output=True, text=True, timeout=600, **options)


class Bench:
    """A spec's trials, ready to run as plain functions."""

    def __init__(self, path, cache=None, precision="fp32"):
        import pyarrow as pa

        from farm.cache import Cache
        from farm.data.dataset import load_dataset
        from farm.data.split import assign_folds
        from farm.progress import Progress
        from farm.search.backbones import Backbones
        from farm.search.candidates import Resolver
        from farm.spec.loading import load_spec
        from farm.training.supplies import LocalSupplies
        from farm.training.task import Task

        self.spec = spec = load_spec(path)
        cache = Cache(cache) if cache else Cache.default()
        self.dataset = data = load_dataset(spec.data, spec.split, cache, Progress())
        samples = data.samples.append_column("fold", pa.array(assign_folds(data, spec.split).fold))
        self.task = Task.of(samples, data.classes, data.positive, spec.split.leaks)
        self.supplies = LocalSupplies(data, cache)
        self.resolver = Resolver(
            data.fingerprint, self.task.fingerprint, spec.seed, precision, Backbones(cache)
        )

    @property
    def trials(self):
        return [trial for search in self.spec.searches for trial in self.trials_of(search)]

    def trials_of(self, search, most=None):
        from farm.spec.space import points

        return [self.resolver.trial(search, point) for point in itertools.islice(points(search.space), most)]

    def steps(self, trial, **options):
        from farm.training.steps import trial_steps
        from farm.training.trial import Course

        return trial_steps(trial, self.task, self.supplies, Course(**options))

    def pooled(self, trial, **options):
        """The labels and the probabilities of the held-out images, fold after fold."""
        last = [step for step in self.steps(trial, **options) if step.final is not None]
        labels = [self.task.labels[self.task.split(step.fold)[1]] for step in last]
        return np.concatenate(labels), np.concatenate([step.final for step in last])
