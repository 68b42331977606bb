"""Vanilla CNNs on a GPU: farm's training, with and without a CUDA graph, beside the yardstick's plain loop.

    python -m benchmarks.gpu_vanilla [--patches 10000] [--networks 4]

It needs no data, download or running Ray. Exits with 1 unless the graph is 5 times as fast as the plain loop.
"""

import argparse
import random
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

from farm.spec.loading import bundled_specs, load_spec
from farm.spec.space import points
from farm.spec.vanilla import final_side
from farm.training.device import current_device, describe_hardware
from tests.making import Bench, write_spec

EPOCHS, TARGET = 4, 5


def draw_patches(folder, count):
    noise = np.random.default_rng(0)
    for number in range(count):
        file = folder / str(number % 2) / f"{number}.png"
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(noise.integers(0, 200 + 56 * (number % 2), (50, 50, 3), np.uint8)).save(file)
    return folder


def plain_loop(c, folder, train, held):
    """`train_vanilla` of plain_tune.py, for any point of the space and on the device."""
    device, side = current_device(), final_side(50, c["kernel1"], c["kernel2"])
    model = nn.Sequential(
        *(nn.Conv2d(3, c["filters1"], c["kernel1"]), nn.ReLU(), nn.MaxPool2d(4), nn.Dropout(c["dropout1"])),
        *(nn.Conv2d(c["filters1"], c["filters2"], c["kernel2"]), nn.ReLU(), nn.MaxPool2d(3)),
        *(nn.Dropout(c["dropout2"]), nn.Flatten(), nn.Linear(c["filters2"] * side**2, c["units"])),
        *(nn.ReLU() if c["activation"] == "relu" else nn.Tanh(), nn.Linear(c["units"], 2)),
    ).to(device)
    optimizer = (torch.optim.Adam if c["optimizer"] == "adam" else torch.optim.SGD)(
        model.parameters(), c["lr"]
    )
    augment = [transforms.RandomAffine(40, (0.2, 0.2), (0.8, 1.2), 0.2), transforms.RandomHorizontalFlip()]
    fitting = datasets.ImageFolder(folder, transforms.Compose([*augment, transforms.ToTensor()]))
    scoring = datasets.ImageFolder(folder, transforms.ToTensor())
    for _ in range(EPOCHS):
        model.train()
        for x, y in DataLoader(torch.utils.data.Subset(fitting, train), 32, shuffle=True):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x.to(device)), y.to(device)).backward()
            optimizer.step()
        model.eval()
        with torch.inference_mode():
            batches = DataLoader(torch.utils.data.Subset(scoring, held), 32)
            torch.cat([model(x.to(device)).softmax(1) for x, _ in batches]).cpu()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--patches", type=int, default=10_000)
    parser.add_argument("--networks", type=int, default=4)
    given, hardware = parser.parse_args(), describe_hardware()
    torch.set_num_threads(1)  # as in a trial
    (whole,) = load_spec(bundled_specs()["vanilla_cnn"]).searches
    grid = list(points(whole.space))
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        folder = draw_patches(scratch / "patches", given.patches)
        searches = {"one": {"model": "vanilla", "epochs": EPOCHS}}
        spec = write_spec(scratch, searches, folder, split={"folds": 1, "validation": 0.1, "test": 0.1})
        bench = Bench(spec, scratch / "cache", hardware.precision)
        drawn = random.Random(0).sample(grid, given.networks + 1)
        first, *trials = (bench.resolver.trial(bench.spec.searches[0], point) for point in drawn)
        ways = {
            "plain loop": lambda trial: plain_loop(trial.config, folder, *bench.task.split(0)),
            "farm": lambda trial: list(bench.steps(trial)),
        }
        if torch.cuda.is_available():
            ways["farm, CUDA graph"] = lambda trial: list(bench.steps(trial, cuda_graph=True))
        print(f"{hardware.name}, {hardware.precision}, one trial at a time")
        seconds = {}
        for way, train in ways.items():
            train(first)  # which starts the libraries
            began = time.perf_counter()
            for trial in trials:
                train(trial)
            seconds[way] = (time.perf_counter() - began) / (len(trials) * EPOCHS)
            hours = seconds[way] * whole.epochs * len(grid) / 3600
            print(
                f"{way:18}{seconds[way]:7.3f} s an epoch{seconds['plain loop'] / seconds[way]:6.1f}×"
                f"{hours:8.1f} h for {len(grid):,} networks of {whole.epochs} epochs"
            )
    if not torch.cuda.is_available():
        sys.exit("There is no GPU, so the target was not tested.")
    sys.exit(seconds["plain loop"] / seconds["farm, CUDA graph"] < TARGET)


if __name__ == "__main__":
    main()
