import math
import re
import textwrap

import pytest

from farm.errors import FarmError
from farm.spec.loading import bundled_specs, load_spec
from farm.spec.space import count, points

EXAMPLE = """\
name: example
data: {path: images/, classes: [benign, malignant]}
searches:
  frozen:
    model: features
    sampler: grid
    space:
      backbone: [mobilenetv2_100.ra_in1k, resnet50.tv_in1k]
      classifier:
        logistic: {C: [0.001, 0.01, 0.1]}
        lightgbm: {num_leaves: [7, 31]}
        knn: {}
  tuned:
    model: finetune
    sampler: tpe
    trials: 24
    epochs: 12
    scheduler: {asha: {grace: 1, reduction: 3}}
    space:
      backbone: mobilenetv2_100.ra_in1k
      optimizer: [sgdm, adam, nadam]
      lr: {low: 1e-4, high: 3e-3, log: true}
      augmentation: [none, flips, ultrasound]
"""


@pytest.fixture
def load(tmp_path):
    def load(text=EXAMPLE, *overrides):
        path = tmp_path / "spec.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_spec(path, overrides=overrides)

    return load


def grid(load, model, space):
    text = f"searches:\n  one:\n    model: {model}\n    space:\n      backbone: resnet18\n"
    return list(points(load(text + textwrap.indent(space, " " * 6)).searches[0].space))


def test_an_options_parameter_multiplies_only_that_option(load):
    frozen, tuned = load().searches
    found = list(points(frozen.space))
    assert count(frozen.space) == len(found) == 2 * (3 + 2 + 1)
    assert all(
        ("classifier.lightgbm.num_leaves" in point) == (point["classifier"] == "lightgbm") for point in found
    )
    assert count(tuned.space) == math.inf


def test_rungs_see_two_folds_at_most_and_epochs_of_the_first(load):
    frozen, tuned = load().searches
    assert (frozen.asha.rungs, frozen.folds_with_rungs(5), frozen.folds_with_rungs(1)) == ([1, 2], 2, 0)
    assert (tuned.asha.rungs, tuned.folds_with_rungs(5)) == ([1, 3, 9], 1)


def test_the_data_path_is_relative_to_the_spec_and_the_option_to_the_working_folder(
    load, tmp_path, monkeypatch
):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(elsewhere)
    assert load().data.path == tmp_path / "images"
    assert load_spec("../spec.yaml", data="mine").data.path == elsewhere / "mine"


def test_a_chain_keeps_its_order_and_its_steps_can_be_choices(load):
    found = grid(
        load, "features", "preprocess: [none, {steps: [[gaussian, {median: {size: [3, 5]}}], clahe]}]"
    )
    assert [(point["preprocess"], point.get("preprocess.median.size")) for point in found] == [
        ("none", None),
        ("gaussian+clahe", None),
        ("median+clahe", 3),
        ("median+clahe", 5),
    ]


def test_a_list_is_a_choice_unless_it_is_a_value(load):
    found = grid(load, "finetune", "dense: [none, 32, {value: [256, 64]}]")
    assert [point["dense"] for point in found] == [[], [32], [256, 64]]


def test_each_phase_has_its_own_settings(load):
    space = "phases: {steps: [{epochs: 2, unfreeze: head}, {epochs: 3, lr: [1e-4, 1e-5], unfreeze: 2}]}"
    found = grid(load, "finetune", space)
    assert [(p["phases.1.unfreeze"], p["phases.2.epochs"], p["phases.2.lr"]) for p in found] == [
        ("head", 3, 1e-4),
        ("head", 3, 1e-5),
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("lightgbm", "lightgmb", "11: searches.frozen.space.classifier.*Did you mean 'lightgbm'?"),
        ("num_leaves", "num_leafs", "11: .*Did you mean 'num_leaves'?"),
        ("optimizer:", "optimiser:", "21: .*Did you mean 'optimizer'?"),
        ("epochs:", "epocs:", "17: .*Did you mean 'epochs'?"),
        ("reduction", "reducton", "18: .*Did you mean 'reduction'?"),
        ("searches:", "serches:", "3: .*Did you mean 'searches'?"),
        ("sampler: tpe", "sampler: tpee", "15: .*Did you mean 'tpe'?"),
        ("trials: 24", "trials: 0", "16: searches.tuned.trials: should be greater than or equal to 1, not 0"),
        ("[7, 31]", "[7, 1.5]", "11: .*1.5 is not a whole number from 2"),
        ("[7, 31]", "[7, 7.0]", "11: .*lists 7 twice"),
        ("[7, 31]", "[]", "11: .*is empty"),
        ("[7, 31]", "{low: 7, high: 31}", "11: .*a grid cannot take a range"),
        ("low: 1e-4", "low: 1", "22: .*'low' below 'high'"),
        ("knn: {}", "logistic: {}", "12: not valid YAML: found duplicate key"),
        ("    trials: 24\n", "", "15: .*needs a budget"),
        ("    model: features\n", "", "4: searches.frozen: needs 'model'"),
        ("      backbone: mobilenetv2_100.ra_in1k\n", "", "19: .*needs 'backbone'"),
        ("    sampler: grid", "\tsampler: grid", "6: .*tab"),
        ("knn: {}", "no.such:Thing: {}", "12: .*cannot import no.such:Thing"),
        ("knn: {}", "json:lods: {}", "12: .*cannot import json:lods"),
        ("reduction: 3", "reduction: 3, grase: 1", "18: searches.tuned.scheduler.asha.grase: "),
        ("trials: 24", "trials: true", "16: .*valid integer"),
        ("[7, 31]", "'7'", "11: .*no quotes"),
        ("[sgdm, adam, nadam]", "{'json:loads': {weight_decay: 1}}", "21: .*no effect here"),
        # Settings that would have no effect
        ("sampler: grid", "epochs: 3", "6: .*no effect with model: features"),
        ("sampler: grid", "sampler: grid\n    trials: 3", "7: .*no effect on a grid"),
        ("      classifier:", "      lr: 0.1\n      classifier:", "9: .*no effect with model: features"),
        ("optimizer: [sgdm, adam, nadam]", "seed: [0, 1, 2]", "21: .*tpe would pick one seed"),
        ("grace: 1", "grace: 13", "18: .*would never prune"),
        ("grace: 1", "grace: 1.5", "18: .*neither a whole number"),
        ("sampler: grid", "scheduler: {asha: {grace: 0.5}}", "6: .*counts folds"),
        ("sampler: grid", "gpu: 0.5", "6: .*no effect on frozen features"),
        ("sampler: grid", "time_limit: 10", "6: .*no length of time"),
        ("[none, flips, ultrasound]", "affine", "23: .*changes nothing"),
        ("[none, flips, ultrasound]", "{flips: {views: 2}}", "23: .*unknown parameter 'views'"),
        ("[sgdm, adam, nadam]", "{sgd: {momentum: 0.9}}", "21: .*takes no parameters"),
        (
            "optimizer: [sgdm, adam, nadam]",
            "phases: {steps: [{epochs: 1}]}",
            "22: .*no effect beside 'phases'",
        ),
    ],
)
def test_a_mistake_names_its_line_and_its_cure(load, old, new, message):
    with pytest.raises(FarmError, match=f"^spec.yaml:{message}"):
        load(EXAMPLE.replace(old, new))


def test_overrides_change_add_and_remove(load):
    spec = load(
        EXAMPLE,
        "split.test=0",
        "searches.tuned=null",
        "searches.frozen.space.backbone=[resnet18]",
        "searches.frozen.space.classifier.knn.n_neighbors=[1, 3]",
    )
    assert spec.split.test == 0
    assert [count(search.space) for search in spec.searches] == [3 + 2 + 2]


def test_an_override_reaches_an_option_that_was_only_named(load, weights):
    spec = load(EXAMPLE, f"searches.frozen.space.backbone.resnet50.tv_in1k.weights={weights}")
    found = {point.get("backbone.resnet50.tv_in1k.weights") for point in points(spec.searches[0].space)}
    assert found == {None, str(weights)}


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("split.tset=0", "Did you mean 'test'"),
        ("split", "write KEY=VALUE"),
        ("searches.tund=null", "no 'tund'"),
    ],
)
def test_a_mistaken_override_is_blamed_and_not_the_file(load, override, message):
    with pytest.raises(FarmError, match=f"^--set {re.escape(override)}: .*{message}"):
        load(EXAMPLE, override)


@pytest.mark.parametrize(
    "saved",
    [EXAMPLE.replace("\n", "\r\n").encode(), EXAMPLE.encode("utf-8-sig"), EXAMPLE.encode("utf-16")],
    ids=["crlf", "bom", "utf-16"],
)
def test_a_spec_saved_on_windows_means_the_same(load, saved):
    assert load(saved).searches == load().searches


@pytest.mark.parametrize(
    "text",
    [
        "a: &a [1]\n"
        + "".join(f"{b}: &{b} [{f'*{a}, ' * 9}]\n" for a, b in zip("abcdefghi", "bcdefghij", strict=True)),
        "a: " + "[" * 500 + "]" * 500,
        "a: &a [*a]",
        "#" * 300_000,
        "",
        b"name: caf\xe9",
    ],
    ids=["aliases", "nesting", "cycle", "size", "empty", "latin-1"],
)
def test_a_file_that_is_no_spec_is_refused(load, text):
    with pytest.raises(FarmError):
        load(text)


@pytest.mark.parametrize("name", bundled_specs())
def test_the_resolved_spec_means_the_same_from_another_folder(name, load):
    spec = load_spec(name)
    again = load(spec.to_yaml())
    assert (again.searches, again.data, again.split) == (spec.searches, spec.data, spec.split)
    assert again.ensembles == spec.ensembles


def test_linked_settings_change_together(load):
    space = "optimizer: adam\nlinked: [{}, {optimizer: sgd, lr: 0.1}, {optimizer: sgd, lr: [1, 2], dense: 8}]"
    assert [(point["optimizer"], point["lr"], point["dense"]) for point in grid(load, "finetune", space)] == [
        ("adam", 0.001, []),
        ("sgd", 0.1, []),
        ("sgd", 1, [8]),
        ("sgd", 2, [8]),
    ]


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ("linked:\n  - {lr: 0.1}\n  - {lrr: 0.2}", "8: .*Did you mean 'lr'"),
        ("linked: [{lr: 0.001}, {}]", "6: .*the same settings twice"),
        ("lr: 1\nlinked: [{lr: 2}, {lr: 3}]", "6: .*no effect"),
        ("balance: augment", "6: .*needs an augmentation"),
        ("linked:\n  - {augmentation: flips}\n  - {balance: augment}", "8: .*needs an augmentation"),
        ("attention: {none: {stage: 2}}", "6: .*takes no parameters"),
    ],
)
def test_a_mistake_in_a_recipe_names_its_line(load, space, message):
    with pytest.raises(FarmError, match=f"^spec.yaml:{message}"):
        grid(load, "finetune", space)


def test_a_budget_needs_its_unit_and_stands_in_for_a_number_of_trials(load):
    endless = EXAMPLE.replace("    trials: 24\n", "")
    assert [load(endless, f"budget={text}").budget for text in ("90s", "30 min", "1h30m")] == [90, 1800, 5400]
    with pytest.raises(FarmError, match="Give its unit"):
        load(endless, "budget=30")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["split.leaks=stop_on_scored"], "no effect, as no search has any patience"),
        (["split.leaks=[count_mask]"], "Did you mean 'count_masks'"),
        (["searches.small={model: vanilla, space: {image_size: [50, 20]}}"], "20 px is too small"),
        (["searches.tuned.defaults=library"], "fits none of farm's classifiers"),
    ],
)
def test_a_protocol_that_cannot_apply_is_refused(load, overrides, message):
    with pytest.raises(FarmError, match=message):
        load(EXAMPLE, *overrides)


def test_natural_spellings_are_understood(load, tmp_path):
    searches = EXAMPLE[EXAMPLE.index("searches:") :]
    spec = load(f"data: images/\nsplit:\nmetric: AUC\n{searches}", "data.classes=[01, 02]")
    assert (spec.data.path, spec.split.folds, spec.metric) == (tmp_path / "images", 5, "auc")
    assert spec.data.classes == load(spec.to_yaml()).data.classes == ("01", "02")


def test_an_override_reaches_into_chains_phases_and_linked_entries(load):
    text = (
        "searches: {one: {model: finetune, space: {backbone: a, preprocess: {steps: [gaussian, clahe]},"
        " phases: {steps: [{epochs: 1}, {epochs: 2}]}, linked: [{dropout: 0.1}]}}}"
    )
    changes = {"preprocess.gaussian.sigma": 2, "phases.2.lr": 0.5, "linked.1.dropout": 0.4}
    spec = load(text, *(f"searches.one.space.{path}={value}" for path, value in changes.items()))
    [point] = points(spec.searches[0].space)
    assert [point[path] for path in ("preprocess.gaussian.sigma", "phases.2.lr", "dropout")] == [2, 0.5, 0.4]
    assert (point["preprocess"], point["phases.1.lr"]) == ("gaussian+clahe", 0.001)
    with pytest.raises(FarmError, match=r"^--set .*no entry '3'"):
        load(text, "searches.one.space.phases.3.lr=1")
