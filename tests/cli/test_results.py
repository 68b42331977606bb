import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from farm.analysis.publish import publish
from farm.cli import app
from farm.cli.formats import Format
from farm.cli.results import print_leaderboard
from tests.analysis.runs import ENSEMBLES, add_look, grid_run


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = grid_run(tmp_path_factory.mktemp("run"), ensembles=ENSEMBLES, steering_folds=2)
    add_look(folder, folder.summary()["winner"], skill=1)
    publish(folder)
    return folder


@pytest.fixture(scope="module")
def leaky(tmp_path_factory):
    return grid_run(tmp_path_factory.mktemp("leaky"), leaks=["augment_first"])


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_the_leaderboard_ends_with_the_raw_corrected_and_test_scores(folder):
    summary, text = folder.summary(), run("leaderboard", folder.path).stdout
    ending = text[text.index("\nWinner") :]
    assert summary["winner"] in ending
    for kind in ("raw", "corrected", "test"):
        low, high = summary[f"{kind}_interval"]["auc"]
        assert f"{kind.title():<11}auc {summary[kind]['auc']:.3f} ({low:.3f}-{high:.3f})" in ending
    assert "Always answering benign gives auc 0.500, accuracy 0.333." in text


def test_it_fits_a_terminal_of_80_columns(folder, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    print_leaderboard(folder, None, Format.table)
    text = capsys.readouterr().out
    assert max(map(len, text.splitlines())) <= 80
    assert "small image_size=224 lr=0.001 optimizer=nadam" in text


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"final": False}, "The sweep has not ended"),
        ({"pruned": range(12)}, "0 complete, 12 pruned"),
        ({"steering_folds": 5}, "None: pruning or the sampler saw all 5 folds"),
    ],
)
def test_what_is_missing_is_explained(tmp_path, options, words):
    assert words in run("leaderboard", grid_run(tmp_path, **options).path).stdout


def test_formats_for_files_keep_stdout_to_the_table(folder):
    rows = json.loads(run("leaderboard", folder.path, "--format", "json", "--top", 2).stdout)
    assert rows == folder.table("leaderboard").slice(0, 2).to_pylist()
    latex = run("leaderboard", folder.path, "--format", "latex")
    assert latex.stdout.endswith("\\end{tabular}\n")
    assert "Corrected" in latex.stderr


@pytest.mark.parametrize("format", Format)
@pytest.mark.parametrize(
    "command", ["leaderboard", "show --part folds", "compare --by lr", "compare --by label"]
)
def test_a_leaky_runs_table_says_so_on_stdout_alone(folder, leaky, command, format):
    result, honest = (run(*command.split(), each.path, "--format", format) for each in (leaky, folder))
    assert "LEAKY RUN" in result.stdout + result.stderr
    assert "leaky" in result.stdout.lower()
    if format is Format.json:
        assert all(row["leaky"] is True for row in json.loads(result.stdout))
        assert not any(row.get("leaky") for row in json.loads(honest.stdout))
    elif format.for_people:
        assert "leaky" not in honest.stdout.lower()


def test_show_gives_every_table_or_one(folder):
    text = run("show", folder.path, "--trial", "picked").stdout
    assert all(words in text for words in ("mean of 3 trials", "calibration_error", "true class", "t004"))
    rows = json.loads(run("show", folder.path, "--part", "confusion", "--format", "json").stdout)
    assert [sum(list(row.values())[1:]) for row in rows] == [100, 100, 100]


def test_query_says_on_stderr_when_runs_differ(folder, tmp_path):
    other = grid_run(tmp_path, data_fingerprint="other", final=False)
    result = run("query", folder.path, other.path, "SELECT count(*) AS n FROM trials", "--format", "csv")
    assert result.stdout == "n\n24\n"
    assert "different data" in result.stderr


@pytest.mark.parametrize(
    "arguments", [["leaderboard"], ["query", "SELECT * FROM trials, predictions LIMIT 1"]]
)
def test_reading_imports_nothing_heavy(folder, arguments):
    command = [sys.executable, "-X", "importtime", "-m", "farm", arguments[0], folder.path, *arguments[1:]]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.split("|")[-1].strip() for line in log.splitlines()}
    assert "pyarrow" in imported
    assert not imported & {"torch", "ray", "pandas", "scipy"}
