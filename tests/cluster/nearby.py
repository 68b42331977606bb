"""A head on this machine: the real agent and rsync, behind an `ssh` that only changes the home folder.

Ray's job service, which `lab.py` covers, is replaced by a plain process.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from farm.cluster.agent import Agent, serve
from farm.cluster.edition import edition
from farm.cluster.places import EDITION, PYTHON

SSH = """#!/bin/sh
[ -e "$HEAD_HOME/../offline" ] && { echo 'ssh: Network is unreachable' >&2; exit 255; }
while [ "$1" != nearby ]; do shift; done
shift
cd "$HEAD_HOME" && HOME=$PWD PYTHONPATH=$HEAD_PATH exec sh -c "exec $*"
"""


def make_head(folder, monkeypatch):
    """Returns the cluster's file and the head's home."""
    home = folder / "head" / "home"
    for file, text in (
        (folder / "bin/ssh", SSH),
        (home / PYTHON, f"#!/bin/sh\nexec '{sys.executable}' -m tests.cluster.nearby\n"),
        (home / EDITION, json.dumps(edition())),
    ):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        file.chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("HEAD_HOME", str(home))
    monkeypatch.setenv("HEAD_PATH", str(Path(__file__).parents[2]))
    config = {
        "cluster_name": "lab",
        "provider": {"type": "local", "head_ip": "nearby"},
        "auth": {"ssh_user": "me", "ssh_private_key": str(folder / 'Ann\'s "key" one')},
    }
    (folder / "lab.yaml").write_text(json.dumps(config))
    return folder / "lab.yaml", home


class NearbyAgent(Agent):
    """If the home folder has a file named `idle`, a job is taken and never run."""

    def _jobs(self):
        pass

    def _job_state(self, job):
        return (self.home / "idle").exists(), "Ray was stopped or restarted."

    def _submit(self, job, berth):
        if not (self.home / "idle").exists():
            path = os.pathsep.join([str(berth.code), os.environ["PYTHONPATH"]])
            command = [sys.executable, "-m", "farm.cluster.job", berth.path]
            subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, stdin=subprocess.DEVNULL)

    def stop(self, key):
        (self.home / "idle").unlink()


if __name__ == "__main__":
    serve(NearbyAgent(Path.home()))
