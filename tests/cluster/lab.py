"""The walk-through of docs/cluster.md, with the real `ray up`, on a laptop, a head and two workers.

    sudo .venv/bin/python -m tests.cluster.lab

It needs Linux, root, sshd, rsync and iproute2, and no network. All four are test hosts on this machine.
"""

import http.server
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil
import yaml

import farm
from tests.cluster.hosts import ADDRESSES, HOME, PROXY, USER, Host, make_network
from tests.making import draw_images, save_weights, write_spec

ROOT = Path(__file__).parents[2]
STUDY = 'my study\'s "données" $HOME; *'  # must stay text in every shell
STRENGTHS = [0.001 * 2**power for power in range(8)]
TRIALS = 2 * len(STRENGTHS)
PART = """
import time
from sklearn.linear_model import LogisticRegression

def slow(C):
    with open("/tmp/fits", "a") as file:
        file.write(f"{C}\\n")
    time.sleep(1)
    return LogisticRegression(alpha=1 / C)
"""
UP, STATUS = "ray up -y --disable-usage-stats lab.yaml", "ray exec lab.yaml 'ray status'"
BEGAN = time.monotonic()


def saw(fact):
    print(f"[{time.monotonic() - BEGAN:4.0f} s] {fact}", flush=True)


def wait_for(condition, what, seconds=240, pause=0.5):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(pause)


def record_requests():
    requests = []

    class Recorder(http.server.BaseHTTPRequestHandler):
        def parse_request(self):
            requests.append(self.raw_requestline.decode().strip())
            return False

    threading.Thread(
        target=http.server.ThreadingHTTPServer(PROXY, Recorder).serve_forever, daemon=True
    ).start()
    return requests


class Lab:
    def __init__(self, work):
        self.work = work
        self.laptop, self.head, *self.workers = (Host(name, work) for name in ADDRESSES)
        self.checkout, self.study = self.laptop.home / "checkout", self.laptop.home / STUDY
        self.run = self.checkout / "runs" / STUDY
        self.sweep = f"farm sweep ~/{shlex.quote(STUDY)}/spec.yaml --cluster lab.yaml"
        self.laptop.run("mkdir .ssh; ssh-keygen -q -t ed25519 -N '' -f .ssh/farm")
        for node in (self.head, *self.workers):
            node.lend_packages()
            node.serve_ssh((self.laptop.home / ".ssh/farm.pub").read_text())
            # The hosts share this machine's cores. With none on the head, every trial is on a worker.
            cores = json.dumps({"CPU": int(node is not self.head), "GPU": 0})
            (node.home / ".bashrc").write_text(f"export RAY_OVERRIDE_RESOURCES='{cores}'\n")
        self._check_out()
        self._write_study()

    def _check_out(self):
        for name in ("farm", "search_spaces"):
            shutil.copytree(ROOT / name, self.checkout / name)
        for name in ("pyproject.toml", "constraints.txt", "README.md"):
            shutil.copy(ROOT / name, self.checkout)
        for name in (".venv", ".git", "runs", "data"):
            (self.checkout / name).mkdir()
            (self.checkout / name / "private").touch()
        config = yaml.safe_load((ROOT / "lab.yaml").read_text())
        config["provider"] |= {
            "head_ip": self.head.address,
            "worker_ips": [worker.address for worker in self.workers],
        }
        config["auth"]["ssh_user"] = USER
        (self.checkout / "lab.yaml").write_text(yaml.safe_dump(config))
        paths = f"{HOME}/checkout:{HOME}/parts"
        (self.laptop.home / ".bashrc").write_text(f"export PYTHONPATH={paths}; cd checkout\n")

    def _write_study(self):
        """Images, a table beside them, weights of the user's and published ones, and a part of the user's."""
        images = draw_images(self.study / "images")
        rows = [f"{file.relative_to(images)},{file.parent.name}\n" for file in sorted(images.rglob("*.png"))]
        (self.study / "labels.csv").write_text("image,label\n" + "".join(rows))
        save_weights("test_resnet", self.study / "own weights.safetensors")
        hub = self.laptop.home / ".cache/huggingface/hub/models--timm--test_resnet.r160_in1k"
        for folder in ("refs", "snapshots/" + "0" * 40):
            (hub / folder).mkdir(parents=True)
        (hub / "refs/main").write_text("0" * 40)
        save_weights("test_resnet", hub / "snapshots" / ("0" * 40) / "model.safetensors", seed=1)
        (self.laptop.home / "parts").mkdir()
        (self.laptop.home / "parts/mine.py").write_text(PART)
        space = {
            "backbone": {"test_resnet": {"weights": ["pretrained", "own weights.safetensors"]}},
            "image_size": 32,
            "classifier": {"mine:slow": {"C": STRENGTHS}},
        }
        search = {"model": "features", "scheduler": "none", "space": space}
        write_spec(self.study, {"frozen": search}, {"path": "images", "table": "labels.csv"}, name=STUDY)

    def start_sweep(self, log, options=""):
        with (self.work / log).open("w") as file:
            return self.laptop.start(f"exec {self.sweep} {options}", stdout=file, stderr=file)

    def wait_for_fits(self, command, log, workers, more_than=0):
        before = [self.fits(worker) + more_than for worker in workers]

        def all_fit():
            assert command.poll() is None, (self.work / log).read_text()
            return all(self.fits(worker) > count for worker, count in zip(workers, before, strict=True))

        wait_for(all_fit, "trials on the workers")

    @staticmethod
    def fits(host):
        return len((host.tmp / "fits").read_text().split()) if (host.tmp / "fits").exists() else 0


def launch(lab):
    (lab.work / "up.log").write_text(lab.laptop.run(UP))
    saw("ray up has started the head")
    wait_for(lambda: all(worker.runs("raylet") for worker in lab.workers), "the workers", pause=2)
    wait_for(lambda: "/2.0 CPU" in lab.laptop.run(STATUS), "two cores", pause=3)
    saw("ray status shows both workers")
    for node in (lab.head, *lab.workers):
        assert not list(node.home.rglob("private")), "more than the source was uploaded"
        found = node.run(".farm/venv/bin/python -P -c 'import farm; print(farm.__file__)'")
        assert found.startswith(f"{HOME}/.farm/venv/"), found
    fetch = "python -c \"import urllib.request as r; r.urlopen('http://{}:8265/api/jobs/')\""
    assert "401" in lab.head.run(fetch.format("127.0.0.1"), status=1)
    assert "refused" in lab.laptop.run(fetch.format(lab.head.address), status=1)
    # This shows that a request from whatever the launcher starts would be recorded.
    canary = ".farm/venv/bin/python -c \"import requests; requests.get('http://canary.invalid')\" || true"
    lab.laptop.run(f"ray exec lab.yaml {shlex.quote(canary)}")
    saw("each node has its own farm; the dashboard wants the token, and is closed to the laptop")


def sweep_through_faults(lab):
    assert "no such file" in lab.laptop.run(f"{lab.sweep} --data nowhere", status=1)
    assert "folds" in lab.laptop.run(f"{lab.sweep} --set split.folds=50", status=1)
    assert not (lab.head.home / ".farm/files").exists()
    saw("two mistakes were refused, and nothing was uploaded")

    command = lab.start_sweep("first.log")
    lab.wait_for_fits(command, "first.log", lab.workers)
    saw("trials run on both workers")
    [process] = psutil.Process(command.pid).children()
    process.send_signal(signal.SIGINT)
    assert command.wait(10) == 130 and "still running" in (lab.work / "first.log").read_text()
    lab.workers[1].pull_the_plug()
    before = lab.fits(lab.workers[0])
    saw(f"Ctrl-C on the laptop; worker two killed after {lab.fits(lab.workers[1])} fits")
    wait_for(lambda: lab.fits(lab.workers[0]) > before, "the sweep to go on alone")
    assert "another sweep" in lab.laptop.run(f"{lab.sweep} --set seed=1", status=1)

    printed = lab.laptop.run(lab.sweep)
    print(printed)
    run = farm.load_run(lab.run)
    assert "Following" in printed and list(run.trials.status) == ["complete"] * TRIALS
    assert run.leaderboard.trial_id.nunique() == TRIALS and run.summary["test_looks"] == 1
    assert not any(file for worker in lab.workers for file in worker.home.rglob("benign"))
    assert not lab.fits(lab.head) and not list((lab.head.home / ".farm/sweeps").iterdir())
    saw(f"the same command followed it again, and fetched all {TRIALS} trials")


def use_the_run(lab):
    run = f"runs/{shlex.quote(STUDY)}"
    board = farm.leaderboard(lab.run)
    own = board[board.configuration.str.contains("own weights")].trial_id.iloc[-1]
    lab.laptop.run(f"farm leaderboard {run}; farm test {run} --trial {own}; farm report {run} --images")
    assert farm.load_run(lab.run).summary["test_looks"] == 2
    saw("farm leaderboard, test and report work on the laptop")


def extend_and_stop(lab):
    command = lab.start_sweep("second.log", "--set 'searches.frozen.space.image_size=[32, 36, 40, 44]'")
    lab.wait_for_fits(command, "second.log", lab.workers[:1], more_than=4)  # a trial has three folds
    lab.laptop.run(f"{lab.sweep} --stop")
    assert command.wait(60) == 1 and "was stopped" in (lab.work / "second.log").read_text()
    run = farm.load_run(lab.run)
    assert TRIALS < len(run.trials) < 4 * TRIALS and run.summary["test_looks"] == 2
    saw(f"a longer sweep went on from the run, and --stop ended it at {len(run.trials)} trials")


def upgrade(lab):
    with (lab.checkout / "farm/errors.py").open("a") as file:
        file.write("# edited\n")
    assert "differ in errors.py" in lab.laptop.run(lab.sweep, status=1)
    saw("an edit to farm on the laptop was noticed")
    lab.laptop.run(UP)
    wait_for(lambda: "/1.0 CPU" in lab.laptop.run(STATUS), "the worker to join again", pause=3)
    for node in (lab.head, lab.workers[0]):
        assert "# edited" in next(node.home.glob(".farm/venv/lib/*/*/farm/errors.py")).read_text()
    assert "already in the run" in lab.laptop.run(lab.sweep)
    saw("a second ray up gave it to the head and the worker, and the sweep ran")


def shut_down(lab):
    lab.laptop.run("ray down -y lab.yaml")
    assert not lab.head.runs("gcs_server") and not lab.head.runs("raylet")
    saw("ray down has stopped the head")
    wait_for(lambda: not lab.workers[0].runs("raylet"), "the worker to stop", pause=2)
    saw("the remaining worker has stopped")


def main():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # under a shell's "&", Ctrl-C is ignored
    work = Path(tempfile.mkdtemp(prefix="farm-lab-", dir="/tmp"))
    print(f"The hosts' files are in {work}, and stay there if a check fails.", flush=True)
    make_network()
    requests, lab = record_requests(), Lab(work)
    for step in (launch, sweep_through_faults, use_the_run, extend_and_stop, upgrade, shut_down):
        step(lab)
    assert len(requests) == 1 and "canary" in requests[0], requests
    saw("no host made a request to the outside")
    for host in (lab.laptop, lab.head, lab.workers[0]):
        host.pull_the_plug()
    shutil.rmtree(work, ignore_errors=True)


if __name__ == "__main__":
    if os.getpid() == 1:
        main()
    elif os.geteuid() or not all(map(shutil.which, ["unshare", "ip", "rsync", "ssh", "/usr/sbin/sshd"])):
        sys.exit(__doc__)
    else:
        # Everything that it starts ends with it, and nothing can reach the machine's own network or Ray.
        alone = ["unshare", "--net", "--pid", "--mount", "--mount-proc", "--fork", "--kill-child"]
        sys.exit(subprocess.call([*alone, sys.executable, "-m", "tests.cluster.lab"], cwd=ROOT))
