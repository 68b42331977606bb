import json
import os
import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest

import farm
from tests.making import write_spec

LOOPBACK_ONLY = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


@pytest.fixture
def isolated(request, tmp_path):
    if not shutil.which("unshare") or subprocess.run([*LOOPBACK_ONLY, "true"]).returncode:
        pytest.skip("needs network namespaces")
    (home := tmp_path / "home").mkdir()
    # Whatever quiets Ray here must come from farm, not from the environment of the tests.
    environment = {name: value for name, value in os.environ.items() if not re.match("(RAY|HF)_[A-Z]", name)}
    environment |= {"HOME": str(home), "PYTHONPATH": str(request.config.rootpath)}

    def run(*arguments):
        command = [*LOOPBACK_ONLY, sys.executable, "-m", "tests.search.isolated", *map(str, arguments)]
        result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


def test_ray_listens_on_loopback_contacts_nobody_and_leaves_home_alone(isolated, tmp_path, images, space):
    spec = write_spec(tmp_path, {"one": {"model": "features", "space": space}}, images, precision="fp32")
    seen = json.loads(isolated("watch", "sweep", spec, "--out", tmp_path / "run"))
    assert seen["status"] == 0
    assert len(seen["requests"]) == 1 and "canary" in seen["requests"][0]
    assert {host.removeprefix("::ffff:") for host, _ in seen["listening"]} == {"127.0.0.1"}
    assert not list((tmp_path / "home").iterdir())


def test_gpu_work_waits_for_a_worker_that_needs_neither_the_data_nor_the_weights(
    isolated, tmp_path, images, space, weights
):
    log = str(tmp_path / "places")
    optimizer = {"tests.own_parts:placed_optimizer": {"log": log, "needs": [0.1, 0.9, 2]}}
    frozen = {
        "augmentation": ["none", "flips"],
        "classifier": {"tests.own_parts:placed_classifier": {"log": log}},
    }
    searches = {
        "frozen": {"model": "features", "scheduler": "none", "space": space | frozen},
        "tuned": {
            "model": "finetune",
            "epochs": 1,
            "scheduler": "none",
            "space": space | {"optimizer": optimizer, "classifier": "logistic"},
        },
    }
    spec = write_spec(tmp_path, searches, images, seed=7, split={"folds": 2, "test": 0})
    hidden = images, weights.parent, os.environ["FARM_CACHE"]
    worker = isolated("cluster", spec, tmp_path / "run", tmp_path / "cache", *hidden).strip()

    run = farm.load_run(tmp_path / "run")
    assert len(run.leaderboard) == 4 and run.leaderboard.auc.min() > 0.7
    assert "does not fit a whole GPU" in run.trials.query("status == 'failed'").error.item()
    places = pd.read_csv(log, sep=" ", names=["kind", "gpu", "node"])
    shares = places.groupby("kind").gpu.agg(list)
    assert set(shares["classifier"]) == {0} and set(places.node[places.gpu > 0]) == {worker}
    assert shares["needs-0.1"][:2] == [0.5, 0.5]
    assert shares["needs-0.9"][:3] == [0.5, 1, 1] and shares["needs-2"] == [0.5, 1]
