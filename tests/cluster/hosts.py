"""Test hosts on one machine, each in its own network, PID and mount namespaces, with no route out."""

import os
import shlex
import site
import subprocess
import sys
import venv
from pathlib import Path

import psutil

USER, HOME = "lab", Path("/tmp/home")
NETWORK = "10.77.0"
ADDRESSES = {name: f"{NETWORK}.{number}" for number, name in enumerate(["laptop", "head", "one", "two"], 2)}
PROXY = f"{NETWORK}.1", 3128
# Whatever a host asks of the outside world goes to the script's own proxy, which only takes note.
ENVIRONMENT = {
    "http_proxy": "http://{}:{}".format(*PROXY),
    "https_proxy": "http://{}:{}".format(*PROXY),
    "no_proxy": ",".join(["localhost", "127.0.0.1", *ADDRESSES, *ADDRESSES.values()]),
}


def shell(script):
    subprocess.run(["bash", "-ec", script], check=True)


def make_network():
    shell(f"ip link add lab type bridge; ip addr add {PROXY[0]}/24 dev lab; ip link set lab up")


class Host:
    """Its /tmp, which holds its home, is a folder of its own. So no host sees the files of another."""

    def __init__(self, name, work):
        self.name, self.address, self.tmp = name, ADDRESSES[name], work / name
        self.home = self.tmp / HOME.name
        self.home.mkdir(parents=True)
        (self.home / ".bashrc").touch()
        files = {
            "passwd": f"{USER}:*:0:0::{HOME}:/bin/bash\n" + Path("/etc/passwd").read_text(),
            "hosts": "127.0.0.1 localhost\n" + "".join(f"{ip} {host}\n" for host, ip in ADDRESSES.items()),
            "profile": "",
        }
        mounts = []
        for file, text in files.items():
            (self.tmp / file).write_text(text)
            mounts.append(["mount", "--bind", self.tmp / file, f"/etc/{file}"])
        for python in map(Path, {sys.prefix, sys.base_prefix}):
            if python.is_relative_to("/tmp"):
                (inside := self.tmp / python.relative_to("/tmp")).mkdir(parents=True)
                mounts.append(["mount", "--bind", python, inside])
        mounts.append(["mount", "--rbind", self.tmp, "/tmp"])
        mounts += [["mount", "-t", "tmpfs", "none", folder] for folder in ("/run", "/dev/shm")]
        script = [shlex.join(map(str, mount)) for mount in mounts]
        script += [f"hostname {name}", "mkdir /run/sshd", "echo ready", "sleep infinity & wait"]
        namespaces = ["--net", "--pid", "--mount", "--uts", "--ipc", "--mount-proc"]
        parent = subprocess.Popen(
            ["unshare", *namespaces, "--fork", "--kill-child", "bash", "-ec", "\n".join(script)],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        assert (said := parent.stdout.readline()) == b"ready\n", said
        [self.init] = psutil.Process(parent.pid).children()
        shell(f"ip link add {name} master lab up type veth peer name eth0 netns {self.init.pid}")
        self.run(f"ip link set lo up; ip addr add {self.address}/24 dev eth0; ip link set eth0 up")

    def start(self, script, **options):
        environment = ENVIRONMENT | {
            "HOME": str(HOME),
            "LANG": "C.UTF-8",
            "PATH": f"{Path(sys.executable).parent}:{os.defpath}:/usr/sbin:/sbin",
        }
        command = ["nsenter", f"--target={self.init.pid}", "--net", "--pid", "--mount", "--uts", "--ipc"]
        command += ["bash", "-ec", f"cd; . ~/.bashrc; {script}"]
        return subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, text=True, **options)

    def run(self, script, status=0):
        """Returns all that it printed."""
        process = self.start(script, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        printed, _ = process.communicate(timeout=600)
        assert process.returncode == status, f"{script} ended with {process.returncode}:\n{printed}"
        return printed

    def serve_ssh(self, public_key, **environment):
        (self.tmp / "authorized").write_text(public_key)
        variables = " ".join(f"{name}={value}" for name, value in (ENVIRONMENT | environment).items())
        (self.tmp / "sshd_config").write_text(
            "HostKey /tmp/host_key\nAuthorizedKeysFile /tmp/authorized\nStrictModes no\nUsePAM no\n"
            f"PasswordAuthentication no\nSetEnv {variables}\n"
        )
        self.run("ssh-keygen -q -t ed25519 -N '' -f /tmp/host_key; /usr/sbin/sshd -f /tmp/sshd_config")

    def lend_packages(self):
        """Start the node's environment with this one's packages, which it could not download."""
        folder = self.home / ".farm/venv"
        venv.create(folder, symlinks=True)
        (next(folder.glob("lib/*/site-packages")) / "lent.pth").write_text("\n".join(site.getsitepackages()))
        ray = folder / "bin/ray"
        ray.write_text(f"#!{HOME}/.farm/venv/bin/python\nfrom ray.scripts.scripts import main\nmain()\n")
        ray.chmod(0o755)

    def runs(self, program):
        return self.run(f"pgrep -x {program} -r RSD || true") != ""

    def pull_the_plug(self):
        self.init.kill()
