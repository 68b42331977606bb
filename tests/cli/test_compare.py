import json

import pytest
from typer.testing import CliRunner

import farm
from farm.cli import app
from tests.analysis.runs import grid_run


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return grid_run(tmp_path_factory.mktemp("run")).path


def compare(path, *arguments):
    return CliRunner().invoke(app, ["compare", str(path), *arguments], catch_exceptions=False).stdout


def test_it_gives_the_verdict_the_interval_and_both_tests(path):
    row, text = farm.compare(path, "optimizer").iloc[0], compare(path, "--by", "optimizer")
    assert "nadam beats adam." in text
    assert f"{row.effect:+.3f} ({row.low:+.3f} to {row.high:+.3f})" in text
    assert "plain p < 0.001" in text


def test_the_command_and_its_python_twin_agree(path):
    rows = json.loads(compare(path, "--by", "lr", "--format", "json"))
    assert rows == farm.compare(path, "lr").to_dict("records")


def test_a_table_for_a_paper_has_a_row_for_each_comparison(path):
    assert compare(path, "--by", "lr", "--format", "markdown").count(" minus ") == 3


def test_it_compares_two_trials_and_breaks_one_down(path):
    assert "t001 beats t000." in compare(path, "--trial", "t000", "--trial", "t001")
    assert "malignant     100      50" in compare(path, "--by", "label")


def test_it_says_when_pruning_has_left_too_few_pairs(tmp_path):
    grid_run(tmp_path, pruned=[0, 2, 4, 6])
    assert "pruning has left too few pairs" in compare(tmp_path, "--by", "optimizer")
