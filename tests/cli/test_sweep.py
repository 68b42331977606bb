import os
import pty
import subprocess
import sys

import pytest

from farm.spec.loading import bundled_specs
from tests.making import run_farm, write_spec


@pytest.mark.parametrize("name", bundled_specs())
def test_a_bundled_spec_is_valid_from_any_folder(name, tmp_path, monkeypatch):
    import farm

    monkeypatch.chdir(tmp_path)
    assert farm.plan(name).trials > 0


def test_a_dry_run_counts_and_leaves_nothing_behind(tmp_path, images, space):
    classifiers = {"logistic": {"C": [0.1, 1]}, "knn": {}}
    searches = {
        "frozen": {
            "model": "features",
            "space": space | {"classifier": classifiers, "balance": ["none", "weights"]},
        },
        "tuned": {"model": "finetune", "trials": 7, "space": space | {"lr": {"low": 1e-4, "high": 1e-2}}},
    }
    lines = run_farm(
        "sweep", write_spec(tmp_path, searches, images), "--dry-run", cwd=tmp_path
    ).stdout.splitlines()
    assert "13 trials" in lines[0]
    assert [line.split()[:5] for line in lines[3:]] == [
        ["frozen", "features", "6", "6", "grid"],
        ["tuned", "finetune", "unlimited", "7", "tpe"],
    ]
    assert [file.name for file in tmp_path.iterdir()] == ["spec.yaml"]


def test_a_repeated_dry_run_imports_nothing_heavy():
    script = "import sys, farm.cli; farm.plan('quickstart'); print(*sys.modules)"
    run_farm("sweep", "quickstart", "--dry-run")
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"torch", "ray", "sklearn", "pandas", "optuna"} & set(imported)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["quickstrat"], "Did you mean 'quickstart'?"),
        (["busi", "--data", "nowhere"], "--data: data.path: no such file or folder"),
        (["quickstart", "--set", "searches.tuned.space.unfreeze=9"], "has only 5 stages"),
        (["quickstart", "--set", "metric=patient_auc", "--set", "data.count=40"], "names no patients"),
    ],
)
def test_a_mistake_is_one_message_and_no_run_folder(tmp_path, arguments, message):
    result = run_farm("sweep", *arguments, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr.splitlines()[-1] and "Traceback" not in result.stderr
    assert not list(tmp_path.iterdir())


def test_a_terminal_gets_a_live_table_in_which_names_stay_text():
    script = (
        "from farm.display import Display; from farm.search.status import SearchStatus, Status\n"
        "with Display() as shown:\n"
        "    shown.show(Status('auc', [SearchStatus('[red]x\\x1b[2J', 20, 3, 4, 1, 2, 0.9123, 75)]))"
    )
    screen, terminal = pty.openpty()
    subprocess.run(
        [sys.executable, "-c", script], stderr=terminal, env=os.environ | {"TERM": "xterm"}, check=True
    )
    shown = os.read(screen, 1 << 16).decode()
    assert all(text in shown for text in (r"[red]x\x1b[2J", "8/20", "0.912", "about 1:15 left"))
