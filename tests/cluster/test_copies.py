import shutil

import pytest

from benchmarks.statistics_runs import make_record, store
from farm.cluster.copies import continues, run_files, take_snapshot, update
from farm.search.opening import task_of
from farm.store.folder import RunFolder
from farm.store.schema import FAILED
from tests.analysis.runs import add_look, grid_run


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return grid_run(tmp_path_factory.mktemp("original") / "run", pruned=[0], leaks=[], created="monday").path


@pytest.fixture
def copies(original, tmp_path):
    return [shutil.copytree(original, tmp_path / name) for name in ("head", "laptop")]


def add_trial(path, trial_id, **columns):
    folder = RunFolder(path)
    store(folder, [make_record(task_of(folder), trial_id, {}, None, **columns)])


@pytest.mark.parametrize(
    "work",
    [
        lambda path: add_trial(path, "new", status=FAILED),
        lambda path: add_look(RunFolder(path), "t001", 1),
    ],
    ids=["trial", "look"],
)
def test_a_run_continues_its_past_and_not_its_future(copies, work):
    head, laptop = copies
    work(head)
    assert continues(head, laptop) and not continues(laptop, head)


def test_a_pruned_trial_may_run_again_but_a_complete_one_is_never_replaced(copies):
    head, laptop = copies
    add_trial(head, "t000")
    assert continues(head, laptop) and not continues(laptop, head)


def test_another_run_with_no_trials_of_its_own_is_still_another_run(copies):
    head, laptop = copies
    (laptop / "run.json").write_text((laptop / "run.json").read_text().replace("monday", "friday"))
    assert not continues(head, laptop)


def test_a_snapshot_stays_as_it_was_and_an_update_keeps_the_users_files(copies, tmp_path):
    head, laptop = copies
    add_trial(head, "early", status=FAILED)
    take_snapshot(head, tmp_path / "snapshot", checkpoints=False)
    add_trial(head, "late", status=FAILED)
    (laptop / "notes.txt").touch()
    update(laptop, tmp_path / "snapshot")
    trials = RunFolder(laptop).committed()["trial_id"].to_pylist()
    assert "early" in trials and "late" not in trials and (laptop / "notes.txt").exists()


def test_a_trial_is_read_before_its_predictions_and_written_after_them(original):
    order = [name.split("/")[0] for name in run_files(original)]
    assert order[0] == "run.json"
    assert order.index("leaderboard.parquet") < order.index("trials") < order.index("predictions")
