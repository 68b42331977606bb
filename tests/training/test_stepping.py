"""A replayed training step gives what the plain one does."""

import numpy as np
import pytest
import torch

from farm.errors import FarmError
from farm.spec.loading import load_spec
from farm.training import stepping
from farm.training.inputs import Images
from farm.training.networks import start_training
from farm.training.trial import Course
from tests.making import Bench, write_spec

OPTIMIZERS = ["sgd", "sgdm", "adam", "adamw"]


class Rerun:
    """Like a graph, it takes no argument and keeps overwriting one result."""

    replays = 0

    def __init__(self, work):
        self.warm_up, self.result = work, None

    def replay(self):
        Rerun.replays += 1
        fresh = self.warm_up()
        self.result = fresh if self.result is None else self.result.copy_(fresh)
        return self.result


def bench_of(folder, images, optimizer):
    space = {"optimizer": optimizer, "batch_size": 7, "schedule": "cosine", "augmentation": "ultrasound"}
    searches = {"one": {"model": "vanilla", "epochs": 3, "space": space}}
    return Bench(write_spec(folder, searches, images, split={"folds": 2}), folder / "cache")


def assert_replay_changes_nothing(bench, tolerance):
    (trial,) = bench.trials
    both = [list(bench.steps(trial, cuda_graph=wanted)) for wanted in (False, True)]
    for plain, replayed in zip(*both, strict=True):
        np.testing.assert_allclose(replayed.trained[1], plain.trained[1], atol=tolerance)
        np.testing.assert_allclose(replayed.held_out, plain.held_out, atol=tolerance)


def test_batches_rates_and_results_pass_through_fixed_tensors(tmp_path, images, monkeypatch):
    monkeypatch.setattr(stepping, "Graph", Rerun)
    monkeypatch.setattr(Images, "on_gpu", True)
    assert_replay_changes_nothing(bench_of(tmp_path, images, "sgdm"), 1e-4)
    assert Rerun.replays > 6


@pytest.mark.cuda
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_a_cuda_graph_trains_as_the_plain_step_does(tmp_path, images, optimizer):
    assert_replay_changes_nothing(bench_of(tmp_path, images, optimizer), 1e-3)


@pytest.mark.cuda
@pytest.mark.parametrize("cuda_graph", [False, True])
def test_no_step_waits_for_the_gpu(tmp_path, images, monkeypatch, cuda_graph):
    bench = bench_of(tmp_path, images, "adam")
    stepper = stepping.ReplayingStepper if cuda_graph else stepping.Stepper
    step = stepper.__call__

    def strictly(*arguments):
        torch.cuda.set_sync_debug_mode("error")
        try:
            return step(*arguments)
        finally:
            torch.cuda.set_sync_debug_mode("default")

    *_, epochs = start_training(bench.trials[0], bench.task, bench.supplies, 0, Course(cuda_graph=cuda_graph))
    next(epochs), next(epochs)  # capturing waits, once
    monkeypatch.setattr(stepper, "__call__", strictly)
    assert next(epochs).last


@pytest.mark.parametrize(
    ("search", "message"),
    [
        ({"model": "vanilla", "space": {"optimizer": ["adam", "nadam"]}}, "cannot capture nadam"),
        ({"model": "finetune", "space": {"backbone": "resnet18.a1_in1k"}}, "vanilla alone"),
    ],
)
def test_a_step_that_cannot_be_captured_is_refused(tmp_path, search, message):
    with pytest.raises(FarmError, match=message):
        load_spec(write_spec(tmp_path, {"one": search | {"cuda_graph": True}}))
