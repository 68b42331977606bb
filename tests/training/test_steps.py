import dataclasses
import itertools
from collections import OrderedDict

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from farm.errors import FarmError
from farm.spec.optimizers import OPTIMIZERS
from farm.training import extraction, networks
from farm.training.building import load_network
from farm.training.final import predict_sealed, refit
from farm.training.fitting import SCHEDULES
from tests.making import Bench, draw_images, save_weights, write_spec

TUNING = {"lr": 3e-3, "batch_size": 8}


@pytest.fixture
def bench(tmp_path, images, space):
    def bench(model, own, *, data=images, cache=None, precision="fp32", settings=None, **search):
        searches = {"one": {"model": model, "space": space | own, **search}}
        return Bench(write_spec(tmp_path, searches, data, **settings or {}), cache, precision)

    return bench


def auc(labels, probabilities):
    return roc_auc_score(labels, probabilities[:, 1])


def counting(monkeypatch, module, name):
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *args, **kwargs: calls.append(args) or function(*args, **kwargs))
    return calls


@pytest.mark.parametrize("optimizer", [*OPTIMIZERS, "torch.optim:RMSprop"])
def test_each_optimizer_lowers_the_training_loss(bench, optimizer):
    own = TUNING | {"optimizer": optimizer} | ({"lr": 0.03} if "sgd" in optimizer else {})
    run = bench("finetune", own, epochs=12)
    steps = list(itertools.islice(run.steps(run.trials[0]), 12))
    first, last = (
        -np.log(step.trained[1][np.arange(32), step.trained[0]]).mean() for step in (steps[0], steps[-1])
    )
    assert last < 0.8 * first


@pytest.mark.parametrize(
    ("model", "own", "search"),
    [
        ("features", {"classifier": "random_forest", "augmentation": "ultrasound"}, {}),
        (
            "finetune",
            TUNING | {"augmentation": "ultrasound", "dropout": 0.2, "balance": "sampling"},
            {"epochs": 2},
        ),
    ],
)
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_the_same_seed_gives_the_same_predictions(
    bench, tmp_path, monkeypatch, model, own, search, precision
):
    def predictions(cache, seed):
        monkeypatch.setattr("farm.training.features._recent", OrderedDict())
        run = bench(
            model, own, cache=tmp_path / cache, precision=precision, settings={"seed": seed}, **search
        )
        return run.pooled(run.trials[0])[1]

    first = predictions("a", 0)
    assert not np.array_equal(first, predictions("b", 1))
    np.testing.assert_array_equal(first, predictions("c", 0))


def test_views_do_not_leak_labels_that_mean_nothing(bench, tmp_path):
    """A nearest neighbour would find a held-out image's own view, if that were among the training rows."""
    own = {
        "augmentation": {"custom": {"noise": 0.001, "views": 3}},
        "classifier": {"knn": {"n_neighbors": 1}},
    }
    run = bench("features", own, data=draw_images(tmp_path / "noise", per_class=100, signal=0))
    assert auc(*run.pooled(run.trials[0])) == pytest.approx(0.5, abs=0.12)


@pytest.mark.parametrize(("model", "search"), [("features", {}), ("finetune", {"epochs": 2})])
def test_a_folds_predictions_do_not_depend_on_its_own_labels(bench, model, search):
    run = bench(model, {"classifier": "svm", "balance": "weights"}, **search)
    before = next(step.final for step in run.steps(run.trials[0]) if step.final is not None)
    assert (run.task.labels[run.task.sealed] == -1).all()
    run.task = dataclasses.replace(run.task, labels=np.where(run.task.fold == 0, 0, run.task.labels))
    after = next(step.final for step in run.steps(run.trials[0]) if step.final is not None)
    np.testing.assert_array_equal(before, after)


def test_features_are_extracted_once_for_all_classifiers_and_views_once_more(bench, tmp_path, monkeypatch):
    calls = counting(monkeypatch, extraction, "extract")
    own = {"classifier": ["logistic", "knn"], "augmentation": {"none": {}, "flips": {"views": [1, 2]}}}
    run = bench("features", own | {"image_size": 24}, cache=tmp_path / "cache")
    assert min(auc(*run.pooled(trial)) for trial in run.trials) > 0.75
    assert sorted(view for *_, view in calls) == [0, 1, 2]


def test_a_network_is_trained_once_for_all_its_classifiers(bench, tmp_path, monkeypatch):
    run = bench(
        "finetune", TUNING | {"classifier": ["softmax", "logistic"]}, cache=tmp_path / "cache", epochs=2
    )
    alone = [run.pooled(trial)[1] for trial in run.trials]
    next(run.steps(run.trials[0], share=True))  # as if pruned after one epoch
    calls = counting(monkeypatch, networks, "build_network")
    np.testing.assert_array_equal([run.pooled(trial, share=True)[1] for trial in run.trials], alone)
    assert len(calls) == run.task.folds


def test_frozen_stages_keep_their_weights_and_batchnorm_statistics(bench):
    phases = [{"epochs": 1, "unfreeze": depth} for depth in ("head", 2, "all")]
    run = bench("finetune", {"phases": {"steps": phases}})
    network, _, epochs = networks.start_training(run.trials[0], run.task, run.supplies, 0)
    changed = []
    for _ in phases:
        before = {name: tensor.clone() for name, tensor in network.backbone.state_dict().items()}
        next(epochs)
        moved = [
            name
            for name, tensor in network.backbone.state_dict().items()
            if not torch.equal(tensor, before[name])
        ]
        changed.append({name.split(".")[0] for name in moved})
    assert changed[:2] == [set(), {"layer3", "layer4"}]
    assert changed[2] == {"conv1", "bn1", "layer1", "layer2", "layer3", "layer4"}


def test_balanced_sampling_shows_the_classes_equally_often(bench, tmp_path):
    data = draw_images(tmp_path / "skewed", per_class=80)
    for file in sorted((data / "malignant").iterdir())[12:]:
        file.unlink()
    run = bench("finetune", {"balance": "sampling", "unfreeze": "head"}, data=data, epochs=2)
    seen = np.concatenate([step.trained[0] for step in run.steps(run.trials[0])])
    assert seen.mean() == pytest.approx(0.5, abs=0.08)


@pytest.mark.parametrize("name", SCHEDULES)
def test_a_schedule_peaks_at_the_given_rate(name):
    rates = [SCHEDULES[name](step / 100) for step in range(100)]
    assert max(rates) == 1 and min(rates) > 0
    assert name == "constant" or rates[-1] < 0.05


def test_a_loss_that_becomes_nan_is_an_error(bench):
    run = bench("finetune", {"optimizer": "sgd", "lr": 1e30}, epochs=3)
    with pytest.raises(FarmError, match="NaN"):
        list(run.steps(run.trials[0]))


def test_mirrored_test_views_make_features_blind_to_mirroring(bench):
    from farm.training.inputs import Images

    run = bench("features", {"test_views": ["none", "mirror"]})
    image = torch.randint(256, (1, 32, 32, 1), dtype=torch.uint8)
    pixels = torch.cat([image, image.flip(2)])
    plain, mirrored = (
        Images(trial, pixels).through(torch.nn.Flatten(), np.arange(2)) for trial in run.trials
    )
    assert torch.equal(*mirrored) and not torch.equal(*plain)


def test_a_trials_id_follows_what_decides_its_result_and_nothing_else(bench, weights, tmp_path):
    def identify(own=None, **options):
        return bench("finetune", own or {}, **{"epochs": 2} | options).trials[0].id

    (copy := tmp_path / "copy.safetensors").write_bytes(weights.read_bytes())
    alike = [
        identify({"lr": 0.001, "optimizer": {"adam": {"beta1": 0.9}}}),
        identify({"backbone": {"test_resnet.r160_in1k": {"weights": str(copy)}}}),
        identify(sampler="tpe", trials=3, scheduler="none"),
        identify(settings={"name": "other", "metric": "f1"}),
    ]
    assert set(alike) == {identify()}
    copy.write_bytes(weights.read_bytes()[:-1] + b"\1")
    unlike = [
        identify(),
        identify({"lr": 0.002}),
        identify({"backbone": {"test_resnet": {"weights": str(copy)}}}),
        identify(epochs=3),
        identify(precision="bf16"),
        identify(settings={"seed": 1}),
        identify(settings={"split": {"folds": 3, "seed": 1}}),
        identify(data=draw_images(tmp_path / "other", signal=2)),
    ]
    assert len(set(unlike)) == len(unlike)


def test_editing_an_own_part_makes_a_new_trial(bench, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    ids = set()
    (tmp_path / "my_step.py").write_text("from my_inner_step import step")
    for body in ("image", "255 - image"):
        (tmp_path / "my_inner_step.py").write_text(f"def step(image): return {body}")
        ids.add(bench("features", {"preprocess": "my_step:step"}).trials[0].id)
    assert len(ids) == 2


@pytest.mark.parametrize(
    ("model", "own", "search"),
    [
        ("features", {"classifier": "lightgbm", "preprocess": "tests.own_parts:invert"}, {}),
        ("finetune", TUNING | {"attention": "cbam"}, {"epochs": 10}),
        ("finetune", TUNING | {"unfreeze": 1, "classifier": "svm"}, {"epochs": 2}),
    ],
)
def test_a_saved_final_model_classifies_the_sealed_images(bench, model, own, search):
    run = bench(model, own, **search)
    trial = run.trials[0]
    probabilities = predict_sealed(trial, run.task, run.supplies, refit(trial, run.task, run.supplies))
    truth = np.array(run.dataset.samples["label"].to_pylist())[run.task.sealed] == "malignant"
    assert auc(truth, probabilities) > 0.75


@pytest.mark.parametrize(("stage", "norms_left"), [("last", 0), (1, 1)])
def test_a_loaded_network_folds_batchnorm_and_predicts_the_same(bench, tmp_path, stage, norms_left):
    """GhostNet's first stage ends between a convolution and its BatchNorm."""
    weights = save_weights("ghostnet_050", tmp_path / "ghost.safetensors")
    own = {"backbone": {"ghostnet_050": {"weights": str(weights)}}, "attention": {"cbam": {"stage": stage}}}
    run = bench("finetune", TUNING | own | {"unfreeze": "all"}, epochs=3)
    (trial,) = run.trials
    trained, images, epochs = networks.start_training(trial, run.task, run.supplies, 0)
    list(epochs)
    loaded = load_network(trial, 2, weights, trained.state_dict())
    assert sum(isinstance(layer, torch.nn.BatchNorm2d) for layer in loaded.backbone.modules()) == norms_left
    ours, theirs = (images.through(network.embed, np.arange(8)) for network in (loaded, trained))
    assert (ours - theirs).norm() < 1e-4 * theirs.norm()


def test_a_refit_ignores_and_keeps_the_callers_seed_and_gradient_mode(bench):
    run = bench("finetune", TUNING, epochs=1)
    expected = refit(run.trials[0], run.task, run.supplies)
    state = torch.manual_seed(5).get_state()
    with torch.no_grad():
        files = refit(run.trials[0], run.task, run.supplies)
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.cuda.is_available() or files == expected


@pytest.mark.cuda
@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_trials_learn_on_a_gpu(bench, precision):
    own = {"augmentation": {"ultrasound": {"blur": 0.5, "sharpen": 0.5}}, "balance": "weights"}
    for model, more, search in [
        ("features", {}, {}),
        ("finetune", TUNING | {"attention": "cbam"}, {"epochs": 15}),
    ]:
        run = bench(model, own | more, precision=precision, **search)
        torch.cuda.reset_peak_memory_stats()
        assert auc(*run.pooled(run.trials[0])) > 0.7
        assert torch.cuda.max_memory_allocated() > 0
