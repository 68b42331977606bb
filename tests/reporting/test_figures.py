import itertools
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.calibration import calibration_curve
from sklearn.metrics import average_precision_score, roc_curve

from farm.reporting.figures import axes, predictions
from farm.reporting.figures.backbones import heat_maps, metrics_by_backbone
from farm.reporting.figures.importance import importance, main_effects
from farm.reporting.figures.learning import learning_curves
from farm.reporting.figures.progress import progress
from farm.reporting.figures.svg import shade
from farm.reporting.results import Results
from tests.reporting.reading import labels
from tests.reporting.runs import Sketch, make_run


@pytest.fixture
def scored():
    random = np.random.default_rng(1)
    truth = random.random(300) < 0.3
    return truth, (0.3 * truth + 0.7 * random.random(300)).round(2) * 0.997 + 0.001


def cells(figure):
    groups = ElementTree.fromstring(figure.svg()).iterfind("{*}g")
    return {group.findtext("{*}title").split(":")[0]: group.findtext("{*}text") for group in groups}


def shares(configs, scores):
    return {effect.parameter: effect.share for effect in main_effects(configs, scores)}


def test_the_roc_curve_matches_scikit_learn(scored):
    expected = np.column_stack(roc_curve(*scored, drop_intermediate=False)[:2])
    np.testing.assert_allclose(predictions.roc_points(*scored), expected)


def test_the_area_under_the_drawn_precision_is_the_average_precision(scored):
    recall, precision = predictions.precision_recall_points(*scored).T
    assert np.trapezoid(precision, recall) == pytest.approx(average_precision_score(*scored))


def test_calibration_matches_scikit_learn(scored):
    stated, observed, sizes = np.array(predictions.reliability(*scored)).T
    np.testing.assert_allclose([observed, stated], calibration_curve(*scored, n_bins=10, strategy="uniform"))
    assert sizes.sum() == 300


def test_the_confusion_matrix_has_a_row_for_each_true_class():
    shown = labels(predictions.confusion_matrix(np.array([[9, 1], [5, 15]]), ["a", "b"]))
    assert shown[:12] == ["a", "a", "9", "90%", "1", "10%", "b", "b", "5", "25%", "15", "75%"]


def test_a_pruned_or_failed_cell_never_shows_a_pooled_score(mixed):
    pooled = cells(next(heat_maps(Results(mixed))))
    best = mixed.table("leaderboard").to_pylist()[0]
    assert pooled[f"{best['backbone']}, {best['classifier']}"] == f"{best['auc']:.3f}"
    assert (pooled["vgg, svm"], pooled["resnet, qda"]) == ("pruned", "failed")


def test_the_second_heat_map_compares_all_on_the_first_fold(mixed):
    first = {row["trial_id"]: row["auc"] for row in mixed.table("curves").to_pylist() if row["fold"] == 0}
    shown = cells(list(heat_maps(Results(mixed)))[1])
    assert shown["resnet, knn"] == f"{first[f'{2:012x}']:.3f}"
    assert shown["vgg, svm"] == f"{first[f'{5:012x}']:.3f}"


def test_a_backbone_whose_trials_were_all_pruned_is_listed_without_scores(mixed):
    assert labels(next(metrics_by_backbone(Results(mixed))))[-3:] == [
        "alexnet",
        "frozen features",
        "no trial complete",
    ]


def test_importance_on_a_grid_is_epsilon_squared_of_a_two_way_analysis():
    table = np.random.default_rng(0).normal(size=(4, 6)) + 2 * np.arange(4)[:, None] + np.arange(6)
    configs = [{"row": f"r{row}", "column": f"c{column}"} for row, column in np.ndindex(4, 6)]
    total, rows, columns = 24 * table.var(), 24 * table.mean(1).var(), 24 * table.mean(0).var()
    noise = (total - rows - columns) / 15
    expected = {"row": (rows - 3 * noise) / total, "column": (columns - 5 * noise) / total}
    assert shares(configs, table.ravel().tolist()) == pytest.approx(expected)


def test_a_nested_parameter_takes_nothing_from_its_parent():
    configs = [{"head": "svm", "head.svm.C": C} for C in (1, 2, 3)] * 4 + [{"head": "knn"}] * 4
    found = shares(configs, [0.9 if config["head"] == "svm" else 0.6 for config in configs])
    assert found == pytest.approx({"head": 1, "head.svm.C": 0}, abs=1e-9)


def test_linked_parameters_share_one_effect():
    pairs = [{"lr": 0.001, "optimizer": "adam"}, {"lr": 0.01, "optimizer": "sgd"}]
    configs = [pair | {"units": units} for pair in pairs for units in (64, 128)] * 3
    linked, units = main_effects(configs, [0.9 if config["lr"] < 0.01 else 0.6 for config in configs])
    assert (linked.parameter, linked.best) == ("lr + optimizer", "0.001 + adam")
    assert (linked.share, units.share) == pytest.approx((1, 0), abs=1e-9)


def test_a_range_is_found_and_a_parameter_of_many_idle_values_is_not():
    random = np.random.default_rng(0)
    configs = [{"lr": 10 ** random.uniform(-5, -1), "idle": f"v{number % 30}"} for number in range(120)]
    scores = [-((np.log10(config["lr"]) + 3) ** 2) + random.normal(0, 0.3) for config in configs]
    rate, idle = main_effects(configs, scores)
    low, high = map(float, rate.best.split(" to "))
    assert (rate.parameter, rate.share > 0.5, idle.share < 0.03) == ("lr", True, True)
    assert 1e-4 < low < high < 1e-2


def test_a_size_that_follows_the_backbone_does_not_hide_it():
    configs = [{"backbone": name, "image_size": size} for name, size in (("a", 224), ("b", 299))] * 5
    assert shares(configs, [0.7, 0.9] * 5) == pytest.approx({"backbone": 1})


def test_too_few_trials_give_no_importance():
    assert main_effects([{"a": a, "b": b} for a in "xy" for b in "xy"], [0.1, 0.2, 0.3, 0.9]) == []


def test_importance_under_pruning_uses_the_step_that_all_reached(tmp_path):
    # Every trial learns alike, so a gap could only come from comparing epoch 1 with epoch 3.
    sketches = [
        Sketch({"lr": lr, "classifier": head}, 1.5, status, "tuned", "finetune")
        for (lr, status), head, _ in itertools.product([(1, "pruned"), (2, "complete")], "ab", range(6))
    ]
    results = Results(make_run(tmp_path, sketches))
    first = [row["auc"] for row in results.curves.to_pylist() if (row["fold"], row["epoch"]) == (0, 1)]
    assert results.searches[0].like_for_like()[0] == first
    figure = importance(results, results.searches[0])
    assert "after 1 epoch of the first fold" in figure.caption
    assert "classifier" not in labels(figure)


def test_pruning_is_counted_by_its_step(mixed):
    captions = {figure.name: figure.caption for figure in progress(Results(mixed))}
    assert captions["pruning-frozen"] == "Of 10 trials, ASHA stopped 5 after 1 fold."
    assert captions["pruning-tuned"] == "Of 2 trials, ASHA stopped 1 after 1 epoch."


def test_learning_curves_show_both_sides_of_five_metrics(mixed):
    results = Results(mixed)
    figures = list(learning_curves(results, results.row(results.column("model").index("finetune"))))
    assert [figure.title for figure in figures] == ["Loss", "Accuracy", "Precision", "Recall", "F1"]
    for figure in figures:
        thick = ElementTree.fromstring(figure.svg()).findall("{*}path[@stroke-width='2']")
        training, validation = ([float(p.split(",")[1]) for p in path.get("d").split()] for path in thick)
        assert len(training) == 3
        assert all(np.greater(training, validation))  # simulated a tenth lower, and so drawn further down


@given(st.lists(st.floats(-1, 1), min_size=1, max_size=4))
def test_an_axis_of_scores_holds_its_values_and_stops_at_one(values):
    scale = axes.scores(values)
    assert scale.low - 1e-6 <= min(values) <= max(values) <= scale.high + 1e-6 <= 1 + 2e-6
    assert 2 <= len(set(scale.ticks.values())) == len(scale.ticks) <= 8


@given(st.lists(st.floats(1e-5, 1e10), min_size=2, max_size=4))
def test_a_logarithmic_axis_has_a_readable_number_of_ticks(values):
    assert 2 <= len(axes.logarithmic(values).ticks) <= 7


def test_the_number_in_a_cell_is_legible_on_every_shade():
    def luminance(colour):
        channels = np.array(list(bytes.fromhex(colour[1:]))) / 255
        linear = np.where(channels <= 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4)
        return linear @ [0.2126, 0.7152, 0.0722] + 0.05

    for share in np.linspace(0, 1, 101):
        dark, light = sorted(map(luminance, shade(share)))
        assert light / dark >= 4.5  # WCAG's level AA
