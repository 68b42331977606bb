import json

import numpy as np
import pyarrow as pa
import pytest
from sklearn import metrics as sk

import farm
from benchmarks.statistics_runs import make_record, make_run, make_samples, predict, store
from farm.analysis import sealed
from farm.analysis.publish import publish
from farm.errors import FarmError, SettingError
from tests.analysis.runs import ENSEMBLES, add_look, auc, grid_run, pooled

DERIVED = ("leaderboard.parquet", "summary.json", "predictions/ensembles.parquet")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return grid_run(tmp_path_factory.mktemp("run"), ensembles=ENSEMBLES, pruned=[10])


def test_pandas_and_scikit_learn_recompute_every_row(folder):
    board = farm.leaderboard(folder.path)
    assert len(board) == 11 + len(ENSEMBLES)
    assert board.auc.is_monotonic_decreasing
    assert board["rank"].tolist() == list(range(1, len(board) + 1))
    for row in board.itertuples():
        images = pooled(folder, row.trial_id)
        answers = np.array(folder.facts["classes"])[np.stack(images.probabilities).argmax(1)]
        assert row.auc_low < row.auc == pytest.approx(auc(images), abs=1e-12)
        assert row.accuracy_high > row.accuracy == pytest.approx(sk.accuracy_score(images.label, answers))
        assert row.mcc == pytest.approx(sk.matthews_corrcoef(images.label, answers))
    folds = images.groupby("fold").apply(auc)
    assert (row.auc_fold_mean, row.auc_fold_std) == pytest.approx((folds.mean(), folds.std()))


def test_the_summary_describes_the_first_row_and_the_baseline(folder):
    summary, board = folder.summary(), farm.leaderboard(folder.path)
    assert (summary["winner"], summary["raw"]["auc"]) == (board.trial_id[0], board.auc[0])
    assert summary["tied"] == board.tied_with_best.sum() - 1
    assert not board.query("optimizer == 'adam'").tied_with_best.any()
    assert summary["trials"] == {"complete": 11, "pruned": 1, "failed": 0}
    assert summary["baseline"]["accuracy"] == pytest.approx(1 / 3)


def test_a_configuration_names_what_pruned_trials_varied_too(tmp_path):
    board = farm.leaderboard(grid_run(tmp_path, pruned=range(0, 12, 2)).path).set_index("trial_id")
    assert board.configuration["t001"] == "small image_size=224 lr=0.1 optimizer=nadam"


def test_the_pareto_front_holds_the_rows_that_nothing_beats(folder):
    board = farm.leaderboard(folder.path)
    for row in board.itertuples():
        rivals = board[(board.auc >= row.auc) & (board.latency_ms <= row.latency_ms)]
        beaten = ((rivals.auc > row.auc) | (rivals.latency_ms < row.latency_ms)).any()
        assert row.pareto == (not beaten)


def test_the_same_store_gives_the_same_files(folder, tmp_path):
    again = grid_run(tmp_path, ensembles=ENSEMBLES, pruned=[10])
    assert again.table("leaderboard").equals(folder.table("leaderboard"))
    assert again.summary() | {"inputs": ""} == folder.summary() | {"inputs": ""}


def test_only_a_change_or_a_loss_makes_it_write_again(tmp_path):
    folder = grid_run(tmp_path, ensembles={"picked": ENSEMBLES["picked"]})

    def stamps():
        return [(tmp_path / name).stat().st_ino for name in DERIVED]

    before = stamps()
    assert publish(folder) == publish(folder, final=False) == folder.summary()
    assert stamps() == before
    for name in DERIVED:
        (tmp_path / name).unlink()
        publish(folder)
        assert (tmp_path / name).exists()
    folder.facts.update(metric="mcc", ensembles={})
    assert publish(folder)["metric"] == "mcc"
    assert farm.leaderboard(tmp_path).mcc.is_monotonic_decreasing
    assert len(set(folder.table("predictions")["trial_id"].to_pylist())) == 12


def test_a_refresh_has_the_same_columns_without_the_statistics(folder, tmp_path):
    quick = grid_run(tmp_path, ensembles=ENSEMBLES, pruned=[10], final=False)
    board = quick.table("leaderboard")
    assert board.schema.equals(folder.table("leaderboard").schema)
    assert board["auc_low"].null_count == len(board) == 11
    assert quick.summary()["corrected"] is None
    assert publish(quick)["corrected"]


def test_a_run_without_a_complete_trial_is_published(tmp_path):
    summary = grid_run(tmp_path, ensembles=ENSEMBLES, pruned=range(12)).summary()
    assert summary["winner"] is summary["corrected"] is summary["test"] is None
    assert farm.leaderboard(tmp_path).empty


def test_lost_predictions_are_an_error(tmp_path):
    folder = grid_run(tmp_path, final=False)
    folder.parts("predictions")[0].unlink()
    with pytest.raises(FarmError, match="lost predictions of trial t000"):
        publish(folder)


def test_a_model_of_one_answer_is_flagged(tmp_path):
    folder, task = make_run(tmp_path, make_samples(40))
    store(folder, [make_record(task, "flat", {}, np.tile(np.float32([0.4, 0.6]), (40, 1)))])
    json.dumps(publish(folder), allow_nan=False)
    assert farm.leaderboard(tmp_path).one_class.tolist() == [True]


def test_looks_at_the_test_are_counted_and_change_nothing_else(tmp_path):
    folder = grid_run(tmp_path)
    before, board = folder.summary(), folder.table("leaderboard")
    assert (before["test"], before["test_looks"], len(sealed.test_scores(folder))) == (None, 0, 0)
    add_look(folder, "t000", skill=9)
    assert (publish(folder)["test"], publish(folder)["test_looks"]) == (None, 1)
    labels, probabilities = add_look(folder, before["winner"], skill=1)
    (tmp_path / "summary.json").unlink()
    after = publish(folder)
    assert after["test"]["auc"] == pytest.approx(sk.roc_auc_score(labels, probabilities, multi_class="ovr"))
    assert all(after[name] == before[name] for name in before if not name.startswith("test"))
    assert folder.table("leaderboard").equals(board)
    looks = sealed.test_scores(folder).to_pydict()
    assert (looks["look"], looks["auc"]) == ([1, 2], [1, after["test"]["auc"]])
    assert [looks["auc_low"][1], looks["auc_high"][1]] == after["test_interval"]["auc"]


def test_a_run_can_rank_on_patients(tmp_path):
    samples = make_samples(90, classes=3, size=3, patients=True)
    folder = grid_run(
        tmp_path, samples=samples, metric="patient_auc", ensembles={"blend": ENSEMBLES["blend"]}
    )
    row = farm.leaderboard(tmp_path).iloc[-1]
    patients = pooled(folder, row.trial_id).groupby("patient")
    means = patients.agg({"label": "first"}).assign(
        probabilities=patients.probabilities.apply(lambda each: np.stack(each).mean(0))
    )
    assert row.patient_auc_low < row.patient_auc == pytest.approx(auc(means))
    assert folder.summary()["corrected"]["patient_auc"] > 0.9


def test_a_metric_of_patients_is_refused_where_all_are_positive(tmp_path):
    names = pa.array([f"p{number // 2}" for number in range(40)])
    samples = make_samples(40).set_column(3, "group", names).append_column("patient", names)
    folder, _ = make_run(tmp_path, samples, metric="patient_auc")
    with pytest.raises(SettingError, match="Use patient_recognition_rate"):
        publish(folder, final=False)


def test_with_one_fold_only_its_images_are_scored(tmp_path):
    samples = make_samples(100, folds=2).to_pandas().eval("fold = fold - 1")
    folder, task = make_run(tmp_path, pa.Table.from_pandas(samples), ensembles={"top": {"method": "top"}})
    random = np.random.default_rng(0)
    store(folder, [make_record(task, id, {}, predict(random, task.labels[task.scored], 2, 1)) for id in "ab"])
    summary = publish(folder)
    assert summary["images"] == summary["corrected_images"] == 50
    assert "only one fold" in summary["skipped_ensembles"]["top"]
    assert folder.table("leaderboard")["auc_fold_std"].null_count == 2
