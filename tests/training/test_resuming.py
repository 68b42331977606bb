"""How a trial is run changes none of its results."""

import numpy as np
import pytest

from tests.making import Bench, write_spec

PHASES = {"steps": [{"epochs": 3, "lr": 0.01, "unfreeze": "head"}, {"epochs": 2, "lr": 0.003, "unfreeze": 2}]}


def bench_of(folder, images, space, kind, precision="fp32"):
    common = {"augmentation": "flips", "batch_size": 8, "schedule": "cosine"}
    search = {
        "vanilla": {"model": "vanilla", "epochs": 3, "space": common},
        "phases": {
            "model": "finetune",
            "space": space | common | {"phases": PHASES, "optimizer": "nadam", "dropout": 0.3, "patience": 1},
        },
        "momentum": {"model": "finetune", "epochs": 2, "space": space | common | {"optimizer": "sgdm"}},
    }[kind]
    return Bench(write_spec(folder, {"one": search}, images, split={"folds": 2}), folder / "cache", precision)


def assert_same(steps, expected):
    assert [(step.fold, step.epoch) for step in steps] == [(step.fold, step.epoch) for step in expected]
    for step, other in zip(steps, expected, strict=True):
        np.testing.assert_array_equal(step.held_out, other.held_out)


@pytest.mark.parametrize(
    ("kind", "precision"), [("vanilla", "fp32"), ("phases", "fp32"), ("momentum", "bf16")]
)
def test_a_network_goes_on_from_any_epoch_as_if_it_had_never_stopped(
    tmp_path, images, space, kind, precision
):
    bench = bench_of(tmp_path, images, space, kind, precision)
    (trial,) = bench.trials
    whole, states = zip(*((step, step.state and step.state()) for step in bench.steps(trial)), strict=True)
    assert any(states)
    for done, (step, state) in enumerate(zip(whole, states, strict=True), 1):
        if step.fold == 0:
            start = {"epochs_done": step.epoch, "state": state} if state else {"fold": 1}
            assert_same(list(bench.steps(trial, **start)), whole[done:])


@pytest.mark.parametrize("share", [False, True])
def test_rungs_within_the_first_epoch_leave_the_training_as_it_was(tmp_path, images, space, share):
    bench = bench_of(tmp_path, images, space, "momentum")
    (trial,) = bench.trials
    first, second, *rest = bench.steps(trial, early=(0.2, 0.6), share=share)
    assert (first.epoch, second.epoch) == (0.2, 0.6)
    assert len(first.trained[0]) < len(second.trained[0]) < len(rest[0].trained[0])
    assert_same(rest, list(bench.steps(trial)))
