import itertools
import json
import shutil

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.errors import FarmError
from farm.store import writer as writing
from farm.store.folder import RunFolder
from farm.store.schema import Record
from farm.store.writer import Writer, create_run, locked


def new_run(path):
    create_run(path, {}, pa.table({"sample_id": [0, 1]}))
    return path


def record(name, complete=True, mark=0.25):
    row = {"trial_id": name, "status": "complete" if complete else "pruned", "seconds": mark}
    probabilities = np.array([[mark, 1 - mark]] * 2, np.float32) if complete else None
    return Record(row, [{"fold": 0, "loss": mark}], np.arange(2), probabilities)


def assert_holds(path, expected):
    """Read with no farm code. `expected` maps ids to (complete, mark)."""
    trials, curves, predictions = (
        pd.read_parquet(path / name) for name in ("trials", "curves", "predictions")
    )
    marks = sorted((name, mark) for name, (_, mark) in expected.items())
    assert sorted(zip(trials.trial_id, trials.seconds, strict=True)) == marks
    assert sorted(zip(curves.trial_id, curves.loss, strict=True)) == marks
    found = sorted((row.trial_id, row.probabilities[0]) for row in predictions.itertuples())
    assert found == sorted(2 * [(name, mark) for name, (complete, mark) in expected.items() if complete])


ACTIONS = st.tuples(st.sampled_from("abcde"), st.booleans(), st.sampled_from(["wait", "flush", "reopen"]))


@given(st.lists(ACTIONS, max_size=8), st.sampled_from([1, 1 << 20]))
def test_each_trial_is_stored_once_as_it_last_ran(tmp_path_factory, actions, part_bytes):
    path, expected = new_run(tmp_path_factory.mktemp("run")), {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(writing, "PART_BYTES", part_bytes)
        writer = Writer(RunFolder(path))
        for number, (name, complete, then) in enumerate(actions):
            writer.add(record(name, complete, number / 8))
            expected[name] = complete, number / 8
            if then != "wait":
                writer.flush()
            if then == "reopen":
                writer = Writer(RunFolder(path))
        writer.flush()
    assert_holds(path, expected)


@pytest.mark.parametrize("goes_on", [False, True], ids=["killed", "interrupted"])
@pytest.mark.parametrize("writes", range(5))
def test_a_stop_between_any_two_writes_loses_no_complete_trial_and_doubles_none(
    tmp_path, monkeypatch, writes, goes_on
):
    writer = Writer(RunFolder(new_run(tmp_path)))
    writer.add(record("kept"))
    writer.add(record("again", complete=False))
    writer.flush()
    calls, write = itertools.count(), writing.write_parquet

    def stopping(*arguments):
        if next(calls) == writes:
            raise KeyboardInterrupt
        write(*arguments)

    monkeypatch.setattr(writing, "write_parquet", stopping)
    writer.add(record("again", mark=0.5))
    with pytest.raises(KeyboardInterrupt):
        writer.flush()
    assert set(RunFolder(tmp_path).table("predictions")["trial_id"].to_pylist()) == {"kept"}
    if goes_on:
        writer.flush()
        assert_holds(tmp_path, {"kept": (True, 0.25), "again": (True, 0.5)})
    else:
        Writer(RunFolder(tmp_path))
        assert_holds(tmp_path, {"kept": (True, 0.25)} | ({"again": (False, 0.25)} if writes == 0 else {}))


def test_a_moved_run_is_read_by_duckdb(tmp_path):
    writer = Writer(RunFolder(new_run(tmp_path / "run")))
    writer.add(record("a"))
    writer.flush()
    moved = shutil.move(tmp_path / "run", tmp_path / "moved")
    assert duckdb.sql(f"SELECT trial_id FROM '{moved}/trials/*.parquet'").fetchall() == [("a",)]


def test_a_second_writer_is_refused(tmp_path):
    with locked(tmp_path / "run"), pytest.raises(FarmError, match="another sweep"), locked(tmp_path / "run"):
        pass


def test_a_folder_of_other_things_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(FarmError, match="not a run folder"), locked(tmp_path):
        pass
    assert [file.name for file in tmp_path.iterdir()] == ["notes.txt"]


def test_a_run_from_a_later_farm_is_refused(tmp_path):
    (new_run(tmp_path) / "run.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(FarmError, match="Upgrade farm"):
        RunFolder(tmp_path)
