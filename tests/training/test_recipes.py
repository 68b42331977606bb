"""The vanilla CNN, and what published recipes need beyond the four axes."""

import itertools

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from torch import nn

from farm.spec.loading import load_spec
from farm.spec.space import count, extremes
from farm.training import features
from farm.training.building import build_network
from farm.training.final import predict_sealed, refit
from farm.training.networks import start_training
from farm.training.stopping import Patience, stopping_split
from tests.making import Bench, draw_images, write_spec


@pytest.fixture
def bench(tmp_path, images, space):
    def bench(model, own, *, data=images, leaks=(), **search):
        searches = {"one": {"model": model, "space": own if model == "vanilla" else space | own, **search}}
        return Bench(write_spec(tmp_path, searches, data, split={"folds": 3, "leaks": list(leaks)}))

    return bench


@pytest.fixture(scope="module")
def noise(tmp_path_factory):
    return draw_images(tmp_path_factory.mktemp("noise"), per_class=100, signal=0)


@pytest.fixture(scope="module")
def skewed(tmp_path_factory):
    data = draw_images(tmp_path_factory.mktemp("skewed"), per_class=60)
    for file in sorted((data / "malignant").iterdir())[15:]:
        file.unlink()
    return data


def test_the_base_network_has_the_studys_parameters_and_computes_its_plain_layers(bench):
    network = build_network(bench("vanilla", {}).trials[0], 2, None)
    assert sum(parameter.numel() for parameter in network.parameters()) == 28_770
    first, second = network.convs
    plain = nn.Sequential(first, nn.ReLU(), nn.MaxPool2d(4), second, nn.ReLU(), nn.MaxPool2d(3))
    images = torch.rand(4, 3, 50, 50)
    expected = network.output(network.dense(plain(images).permute(0, 2, 3, 1).flatten(1)))
    torch.testing.assert_close(network(images), expected)


def test_every_shape_among_the_18432_combinations_builds(bench):
    space = load_spec("vanilla_cnn").searches[0].space
    shapes = {
        name: sorted({value for value, _ in extremes(space, name)})
        for name in ("filters1", "kernel1", "filters2", "kernel2", "units", "activation")
    }
    trials = bench("vanilla", shapes).trials
    # Dropout rates and optimizers multiply the count, and do not change a layer's shape.
    assert count(space) == 18_432 == len(trials) * 4 * 4 * 2
    assert all(build_network(trial, 2, None)(torch.zeros(1, 3, 50, 50)).shape == (1, 2) for trial in trials)


@pytest.mark.parametrize("output", ["softmax", "sigmoid"])
def test_the_vanilla_cnn_learns_and_its_final_model_reloads(bench, output):
    run = bench(
        "vanilla", {"output": output, "normalize": "symmetric", "batch_size": 8, "lr": 3e-3}, epochs=10
    )
    trial = run.trials[0]
    assert build_network(trial, 2, None).output.out_features == {"softmax": 2, "sigmoid": 1}[output]
    probabilities = predict_sealed(trial, run.task, run.supplies, refit(trial, run.task, run.supplies))
    truth = np.array(run.dataset.samples["label"].to_pylist())[run.task.sealed] == "malignant"
    assert roc_auc_score(truth, probabilities[:, 1]) > 0.8


def test_patience_ends_a_phase_with_its_best_weights():
    network, losses, ended = nn.Linear(1, 1), iter([3, 1, 2, 1, 0]), []
    patience = Patience(network, 2, lambda: next(losses))
    for epoch in range(4):
        nn.init.constant_(network.bias, epoch)
        ended.append(patience.ends_phase(last=False))
    assert ended == [False, False, False, True] and network.bias.item() == 1


def test_early_stopping_watches_whole_groups_of_the_training_part(bench, noise):
    run = bench("vanilla", {"patience": 1, "classifier": ["softmax", "lda"]}, data=noise, epochs=40)
    trained, watched = stopping_split(run.task, 0, seed=0)
    assert sorted([*trained, *watched]) == list(run.task.split(0)[0])
    assert not set(run.task.groups[trained]) & set(run.task.groups[watched])
    first, replayed = (list(run.steps(trial, share=True)) for trial in run.trials)
    assert len(first) == len(replayed) < 40 * 3
    assert [step.fold for step in replayed if step.final is not None] == [0, 1, 2]


def test_stopping_on_the_scored_images_never_watches_the_sealed_ones(bench):
    task = bench("vanilla", {"patience": 1}, leaks=["stop_on_scored"]).task
    assert list(stopping_split(task, 0, seed=0)[1]) == list(task.split(0)[1])
    assert not set(stopping_split(task, task.folds, seed=0)[1]) & set(task.sealed)


def test_augmenting_first_scores_well_on_labels_that_mean_nothing(bench, noise):
    own = {"augmentation": {"custom": {"noise": 0.001}}, "classifier": {"knn": {"n_neighbors": 1}}}
    run = bench("features", own, data=noise, leaks=["augment_first"])
    labels, probabilities = run.pooled(run.trials[0])
    assert roc_auc_score(labels, probabilities[:, 1]) > 0.95


def test_seeds_repeat_a_trial_and_the_specs_own_seed_is_one_of_them(bench):
    run = bench("vanilla", {"seed": [0, 1]}, epochs=1)
    assert run.trials[0].id == bench("vanilla", {}, epochs=1).trials[0].id != run.trials[1].id
    assert not np.array_equal(*(run.pooled(trial)[1] for trial in run.trials))


def test_random_weights_follow_the_seed(bench):
    own = {"backbone": {"test_resnet": {"weights": "random"}}, "seed": [0, 1]}
    first, second, again = (
        trial.weights.digest for trial in [*bench("features", own).trials, bench("finetune", own).trials[0]]
    )
    assert first == again != second


def test_the_last_feature_map_comes_before_a_backbones_own_dense_layer(bench):
    own = {"backbone": {"mobilenetv3_small_050": {"weights": "random"}}, "layer": ["pre_logits", "last_conv"]}
    run = bench("features", own)
    assert [features.feature_views(trial, 60, run.supplies)[0].features.shape[1] for trial in run.trials] == [
        1024,
        288,
    ]


def test_library_defaults_give_the_librarys_own_answer(bench):
    run = bench("features", {"classifier": "logistic"}, defaults="library")
    trial, (train, held) = run.trials[0], run.task.split(0)
    values = features.feature_views(trial, 60, run.supplies)[0].features
    expected = LogisticRegression().fit(values[train], run.task.labels[train]).predict_proba(values[held])
    np.testing.assert_allclose(next(run.steps(trial)).final, expected, atol=1e-6)


def test_attention_at_an_inner_stage_learns_below_frozen_stages(bench):
    run = bench("finetune", {"attention": {"cbam": {"stage": 2}}, "unfreeze": "head"}, epochs=1)
    network, _, epochs = start_training(run.trials[0], run.task, run.supplies, 0)
    gate = network.attention.spatial.conv.conv
    before = gate.weight.clone()
    next(epochs)
    assert network.attention.channel.fc2.out_channels == network.backbone.feature_info[1]["num_chs"]
    assert not torch.equal(before, gate.weight)


def test_augmenting_adds_only_what_evens_out_the_classes(bench, skewed, monkeypatch):
    own = {"balance": "augment", "augmentation": "flips"}
    run = bench("vanilla", own, data=skewed, epochs=1)
    largest = np.bincount(run.task.labels[run.task.split(0)[0]]).max()
    assert list(np.bincount(next(run.steps(run.trials[0])).trained[0])) == [largest] * 2
    seen, fit = [], features.fit_classifier
    monkeypatch.setattr(
        features, "fit_classifier", lambda *given, **more: seen.append(given[3]) or fit(*given, **more)
    )
    run = bench("features", own, data=skewed)
    list(itertools.islice(run.steps(run.trials[0]), 1))
    assert list(np.bincount(seen[0])) == [largest] * 2
