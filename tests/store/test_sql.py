import pyarrow as pa
import pytest

import farm
from benchmarks.statistics_runs import make_samples
from farm.errors import FarmError
from farm.store.sql import differences, run_query
from tests.analysis.runs import ENSEMBLES, grid_run

ODD_NAME = 'it\'s; "b"'


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    samples = make_samples(150, classes=3, size=2, folds=3, sealed=30).append_column(
        "Run", pa.repeat("x", 360)
    )
    return [
        grid_run(root / "a", ensembles={"picked": ENSEMBLES["picked"]}),
        grid_run(root / ODD_NAME, samples=samples, metric="mcc", pruned=[0]),
        grid_run(root / "other" / "a", data_fingerprint="other", final=False),
        grid_run(root / "twin", final=False),
    ]


def test_a_query_can_filter_and_join_a_table_with_itself(runs):
    sql = "SELECT count(*) AS n FROM leaderboard a JOIN leaderboard b ON a.rank < b.rank WHERE b.rank <= 4"
    assert run_query(runs[0], sql).to_pylist() == [{"n": 6}]


def test_predictions_include_those_of_ensembles(runs):
    assert farm.query(runs[0].path, "SELECT count(DISTINCT trial_id) AS n FROM Predictions").n[0] == 13


def test_several_runs_are_stacked_under_their_names(runs):
    sql = "SELECT run, count(*) AS rows, count(mcc_low) AS own FROM leaderboard GROUP BY run ORDER BY run"
    assert run_query(runs[:2], sql).to_pydict() == {"run": ["a", ODD_NAME], "rows": [13, 11], "own": [0, 11]}
    assert run_query(runs[:2], "SELECT count(table_run) AS n FROM samples")["n"].to_pylist() == [360]
    corrected = run_query(runs[:2], "SELECT corrected FROM runs")["corrected"].to_pylist()
    assert corrected == [runs[0].summary()["corrected"]["auc"], runs[1].summary()["corrected"]["mcc"]]


def test_runs_of_one_name_go_by_their_paths(runs):
    found = run_query([runs[0], runs[2]], "SELECT DISTINCT run FROM trials")["run"].to_pylist()
    assert set(found) == {str(runs[0].path), str(runs[2].path)}


def test_other_data_splits_and_metrics_are_pointed_out(runs):
    split, metric = differences(runs[:2])
    assert "different splits" in split
    assert "auc and mcc" in metric
    assert differences([runs[0], runs[3]]) == []
    with pytest.warns(UserWarning, match="different data"):
        farm.query([runs[0].path, runs[2].path], "SELECT 1")


def test_mistakes_get_the_cure(runs):
    with pytest.raises(FarmError, match="The tables are leaderboard"):
        run_query(runs[0], "SELECT * FROM board")
    with pytest.raises(FarmError, match="named twice"):
        run_query([runs[0], runs[0]], "SELECT 1")
