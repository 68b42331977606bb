"""Reaching the head of a cluster over SSH.

Ray's launcher says where the head is and which key opens it. `ray exec` and `ray rsync-up` would mix a
login shell's output into the answers, pass paths through a shell, and copy links as links.
"""

import contextlib
import io
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Self

from farm.cluster.places import PYTHON
from farm.errors import FarmError

ANSWER = "farm answers: "  # sets the agent's lines apart from whatever a shell prints
_SSH_FAILED = 255
_RSYNC_CUT_OFF = (10, 12, 30, 35, _SSH_FAILED)
_OPTIONS = {"BatchMode": "yes", "ConnectTimeout": "20", "ServerAliveInterval": "10", "LogLevel": "ERROR"}


class Unreachable(FarmError):
    """The network failed, which may pass."""


@dataclass(frozen=True)
class Address:
    file: Path  # the cluster's
    cluster: str
    host: str
    ssh: tuple[str, ...]  # the command, up to the host

    @classmethod
    def read(cls, file: Path) -> Address:
        config = _read_config(file)
        provider, options = config["provider"], dict(_OPTIONS)
        if provider["type"] == "local" and "coordinator_address" not in provider:
            # Ray's own record of a lab's cluster lies in /tmp, and would not survive a restart.
            host = provider.get("external_head_ip") or _needed(config, "provider.head_ip", file)
            options["StrictHostKeyChecking"] = "accept-new"
        else:
            host, config = _ask_launcher(config, file)
            # As Ray does, because a cloud hands the same address to one machine after another.
            options |= {"StrictHostKeyChecking": "no", "UserKnownHostsFile": os.devnull}
        ssh = ["ssh", "-l", _needed(config, "auth.ssh_user", file)]
        if key := config["auth"].get("ssh_private_key"):
            ssh += ["-i", str(Path(key).expanduser()), "-o", "IdentitiesOnly=yes"]
        if proxy := config["auth"].get("ssh_proxy_command"):
            options["ProxyCommand"] = proxy
        ssh += [f"-o{name}={value}" for name, value in options.items()]
        return cls(file, config["cluster_name"], str(host), tuple(ssh))


class Head:
    """Questions for the agent, which is started when needed, and files in both directions."""

    def __init__(self, address: Address) -> None:
        if absent := [program for program in ("ssh", "rsync") if not shutil.which(program)]:
            raise FarmError(f"--cluster needs {' and '.join(absent)} on this machine. Install that first.")
        self.address = address
        self._session: tuple[subprocess.Popen[bytes], IO[bytes]] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._hang_up()

    def ask(self, question: str, **arguments: Any) -> Any:
        """Call a method of `farm.cluster.agent.Agent`."""
        process, complaints = self._session = self._session or self._call()
        assert process.stdin and process.stdout
        with contextlib.suppress(BrokenPipeError):
            process.stdin.write(json.dumps([question, arguments]).encode() + b"\n")
            process.stdin.flush()
        for line in process.stdout:
            _, found, text = line.partition(ANSWER.encode())
            if found and text.endswith(b"\n"):
                answer, problem = json.loads(text)
                if problem:
                    raise FarmError(f"On the cluster's head: {problem}")
                return answer
        status, reason = process.wait(), (_lines(complaints) or ["no answer"])[-1]
        self._hang_up()
        if status == _SSH_FAILED or status < 0:
            raise self._unreachable(reason)
        raise FarmError(
            f"farm does not run on the head at {self.address.host} ({reason}). "
            f"Install it there with: ray up {self.address.file}"
        )

    def send(self, folder: Path, names: Iterable[str], to: Path, advance: Callable[[int], None]) -> None:
        """Copy these files of a folder, unless the head has them. Links are followed."""
        with tempfile.NamedTemporaryFile() as listed:
            listed.write(b"".join(b"./" + os.fsencode(name) + b"\0" for name in names))
            listed.flush()
            options = ["--from0", f"--files-from={listed.name}", "--copy-links", "--force", "--chmod=u+w"]
            self._rsync([*options, os.path.join(folder.absolute(), ""), self._there(to)], advance)  # noqa: PTH118

    def fetch(self, folder: Path, to: Path, similar: Path) -> None:
        """Make `to` a copy of a folder of the head. What `similar` already has is taken from there."""
        options = ["--recursive", "--delete", "--checksum", f"--copy-dest={similar.absolute()}"]
        self._rsync([*options, self._there(folder), str(to.absolute())], lambda _: None)

    def _there(self, folder: Path) -> str:
        host = self.address.host
        return f"[{host}]:{folder}/" if ":" in host else f"{host}:{folder}/"

    def _rsync(self, arguments: list[str], advance: Callable[[int], None]) -> None:
        # rsync splits this itself. It knows no backslash, and reads a doubled quote as one.
        shell = " ".join("'" + word.replace("'", "''") + "'" for word in self.address.ssh)
        command = ["rsync", "--rsh", shell, "--times", "--compress", "--out-format=%n", *arguments]
        with (
            tempfile.TemporaryFile() as complaints,
            subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=complaints
            ) as process,
        ):
            assert process.stdout
            try:
                for line in process.stdout:
                    advance(not line.endswith(b"/\n"))
            except BaseException:
                process.terminate()
                raise
            if status := process.wait():
                reason = (_lines(complaints) or [f"rsync ended with status {status}"])[0]
                if status in _RSYNC_CUT_OFF:
                    raise self._unreachable(reason)
                raise FarmError(
                    f"cannot copy files to or from the head ({reason}). "
                    "Put this right, and the same command goes on from here."
                )

    def _call(self) -> tuple[subprocess.Popen[bytes], IO[bytes]]:
        command = [*self.address.ssh, "--", self.address.host, f"{PYTHON} -P -m farm.cluster.agent"]
        complaints = tempfile.TemporaryFile()  # noqa: SIM115
        pipe = subprocess.PIPE
        return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=complaints), complaints

    def _hang_up(self) -> None:
        if self._session:
            (process, complaints), self._session = self._session, None
            with contextlib.suppress(BrokenPipeError), process, complaints:
                process.terminate()

    def _unreachable(self, reason: str) -> Unreachable:
        return Unreachable(
            f"cannot reach the head at {self.address.host} ({reason}). Check the network and "
            f"{self.address.file}, and run the same command again."
        )


def _lines(file: IO[bytes]) -> list[str]:
    file.seek(0)
    return [line.strip(" .") for line in file.read().decode(errors="replace").splitlines() if line.strip()]


def _read_config(file: Path) -> dict[str, Any]:
    import yaml  # the parser that Ray reads it with

    try:
        config = yaml.safe_load(file.read_bytes())
    except OSError as error:
        raise FarmError(
            f"cannot read {file} ({error.strerror}). Give the file that you gave to 'ray up'."
        ) from None
    except yaml.YAMLError as error:
        raise FarmError(f"{file} is not valid YAML: {' '.join(str(error).split())}") from None
    for key in ("cluster_name", "provider.type"):
        _needed(config, key, file)
    return config


def _needed(config: Any, key: str, file: Path) -> str:
    for name in key.split("."):
        config = config.get(name) if isinstance(config, dict) else None
    if not config:
        raise FarmError(f"{file} gives no {key}. Fill it in, as in farm's cluster.yaml or lab.yaml.")
    return str(config)


def _ask_launcher(config: dict[str, Any], file: Path) -> tuple[str, dict[str, Any]]:
    """The head's address, and the configuration with the key that `ray up` chose."""
    from ray.autoscaler import sdk

    try:
        with contextlib.redirect_stdout(io.StringIO()):
            # In this order, as bootstrapping creates what is missing.
            return sdk.get_head_node_ip(config), sdk.bootstrap_config(config)
    except ImportError as error:
        raise FarmError(f"{error} For AWS, install farm with its extra: '.[cluster]'.") from None
    except Exception as error:  # each cloud's client has errors of its own
        reason = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".!")
        raise FarmError(
            f"cannot find the head of {config['cluster_name']} ({reason}). Check your cloud credentials, "
            f"and start the cluster with: ray up {file}"
        ) from None
