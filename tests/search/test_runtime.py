import json
import os
import shutil
import subprocess
import sys

import pytest

import farm
from farm.search.runtime import Capacity
from tests.making import write_spec

LOOPBACK_ONLY = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


@pytest.fixture
def isolated(request, tmp_path):
    if not shutil.which("unshare") or subprocess.run([*LOOPBACK_ONLY, "true"]).returncode:
        pytest.skip("needs network namespaces")
    (home := tmp_path / "home").mkdir()
    # Whatever quiets Ray here must come from farm, not from the environment of the tests.
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("RAY_", "HF_"))}
    environment |= {"HOME": str(home), "PYTHONPATH": str(request.config.rootpath)}

    def run(*arguments):
        command = [*LOOPBACK_ONLY, sys.executable, "-m", "tests.search.isolated", *map(str, arguments)]
        result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


def test_ray_listens_on_loopback_contacts_nobody_and_leaves_home_alone(isolated, tmp_path, images, space):
    spec = write_spec(tmp_path, {"one": {"model": "features", "space": space}}, images)
    seen = json.loads(isolated("watch", "sweep", spec, "--out", tmp_path / "run"))
    assert seen["status"] == 0
    assert len(seen["requests"]) == 1 and "canary" in seen["requests"][0]
    assert {host.removeprefix("::ffff:") for host, _ in seen["listening"]} == {"127.0.0.1"}
    assert not list((tmp_path / "home").iterdir())


def test_a_worker_needs_neither_the_data_nor_the_weights_nor_the_drivers_cache(
    isolated, tmp_path, images, space, weights
):
    searches = {
        "frozen": {
            "model": "features",
            "scheduler": "none",
            "space": space | {"augmentation": ["none", "flips"]},
        },
        "tuned": {"model": "finetune", "epochs": 1, "space": space | {"classifier": "logistic"}},
    }
    spec = write_spec(tmp_path, searches, images, seed=7)
    isolated(
        "cluster",
        spec,
        tmp_path / "run",
        tmp_path / "cache",
        images,
        weights.parent,
        os.environ["FARM_CACHE"],
    )
    run = farm.load_run(tmp_path / "run")
    assert list(run.trials.status) == ["complete"] * 3 and run.leaderboard.auc.min() > 0.7
    assert run.facts["hardware"]["gpus"] == 1


def test_networks_take_a_gpu_where_there_is_one_and_memory_limits_concurrency():
    plenty, laptop = Capacity(cpus=16, gpus=2, memory=2**37), Capacity(cpus=12, gpus=0, memory=5 * 2**30)
    assert [plenty.slots(plenty.request(network)) for network in (True, False)] == [2, 16]
    assert "gpu" not in laptop.request(network=True) and laptop.slots({"cpu": 1}) == 3
