"""The head's side of `--cluster`. It answers each line of JSON with another, until SSH hangs up."""

import json
import os
import secrets
import shlex
import shutil
import sys
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from farm.cluster.connection import ANSWER
from farm.cluster.copies import moved_spec, relocate, take_snapshot
from farm.cluster.places import EDITION, FILES, WEIGHTS, Berth
from farm.cluster.relay import News
from farm.data.listing import walk
from farm.errors import FarmError
from farm.store.writer import write_json, write_text

DASHBOARD = "http://127.0.0.1:8265"


class Agent:
    def __init__(self, home: Path) -> None:
        self.home, self.mirror = home, str((home / FILES).resolve())

    def describe(self, packages: list[str], modules: list[str]) -> dict[str, Any]:
        """What a sweep would meet here."""
        versions = {}
        for name in packages:
            with suppress(PackageNotFoundError):
                versions[name] = version(name)
        self._jobs()
        return {
            "edition": json.loads((self.home / EDITION).read_bytes()),
            "versions": versions,
            "lacking": [name for name in modules if not find_spec(name)],
        }

    def look(self, key: str, heard: int = 0) -> dict[str, Any] | None:
        """How the sweep in a berth is going, if there is one."""
        berth = self._berth(key)
        if not berth.order.exists():
            return None
        order = json.loads(berth.order.read_bytes())
        # The lock is the surer sign, and Ray knows of a job that is yet to take it.
        running, ending = (True, "") if self._held(berth) else self._job_state(order["job"])
        text = berth.journal.read_text(encoding="utf-8") if berth.journal.exists() else "{}"
        for here, there in ((str(berth.run), order["out"]), (self.mirror, "")):
            text = text.replace(json.dumps(here)[1:-1], json.dumps(there)[1:-1])
        news = News.parse(json.loads(text))
        news.error = news.error or ending
        return {"request": order["request"], "running": running, "news": news.since(heard)}

    def clear(self, key: str) -> None:
        """Give up a berth whose run has come back."""
        berth = self._berth(key)
        if self._held(berth):
            raise FarmError("the sweep is still running. Run the same command again.")
        berth.order.unlink(missing_ok=True)
        if berth.path.exists():
            shutil.rmtree(berth.path)

    def make_room(self, key: str) -> None:
        if self._berth(key).order.exists():
            raise FarmError("another command has just sent a sweep for this run folder. Run this one again.")
        self.clear(key)
        for folder in (self._berth(key).path, self.home / FILES, self.home / WEIGHTS):
            folder.mkdir(parents=True, exist_ok=True)

    def start(self, key: str, request: str, out: str, retry_failed: bool, order: dict[str, Any]) -> None:
        """Submit the job, once the files of the `Order` and any run to go on from have arrived."""
        berth, sent = self._berth(key), {order["data"], *order["named"]}

        def move(text: str) -> str:
            return self.mirror + text if text in sent else text

        if order["data"] and (data := Path(move(order["data"]))).is_dir():
            self._prune(data, {self.mirror + file for file in order["data_files"]})
        for name, file in order["published"].items():
            for older in (self.home / WEIGHTS).iterdir():
                if older.stem == name and str(older.readlink()) != self.mirror + file:
                    older.unlink()
            with suppress(FileExistsError):
                (self.home / WEIGHTS / f"{name}{Path(file).suffix}").symlink_to(self.mirror + file)
        for place, file in order["code"].items():
            (berth.code / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self.mirror + os.path.normpath(file), berth.code / place)
        if (berth.run / "run.json").exists():
            relocate(berth.run, move)
        write_text(berth.spec, moved_spec(order["spec"], move))
        job = f"farm-{secrets.token_hex(6)}"
        write_json(berth.order, {"request": request, "out": out, "retry_failed": retry_failed, "job": job})
        self._submit(job, berth)

    def stop(self, key: str) -> None:
        self._jobs().stop_job(json.loads(self._berth(key).order.read_bytes())["job"])

    def snapshot(self, key: str, checkpoints: bool) -> bool:
        """Lay out the run as it stands, with the paths of the user's machine. False if there is none yet."""
        berth = self._berth(key)
        if not (berth.run / "run.json").exists():
            return False
        take_snapshot(berth.run, berth.snapshot, checkpoints=checkpoints)
        relocate(berth.snapshot, lambda text: text.removeprefix(self.mirror))
        return True

    def _berth(self, key: str) -> Berth:
        return Berth.of(key, self.home)

    @staticmethod
    def _prune(data: Path, wanted: set[str]) -> None:
        """An image that the user has since deleted or moved must not be a sample here."""
        for path in walk(data):
            if str(data / path) not in wanted:
                (data / path).unlink()

    @staticmethod
    def _held(berth: Berth) -> bool:
        try:
            with FileLock(berth.lock, timeout=0):
                return False
        except Timeout:
            return True

    def _jobs(self) -> Any:
        """Ray's client, which reads the token that `ray up` sent."""
        from ray.job_submission import JobSubmissionClient

        try:
            return JobSubmissionClient(DASHBOARD)
        except OSError:
            raise FarmError("Ray is not running. Start it with 'ray up' and the cluster's file.") from None

    def _submit(self, job: str, berth: Berth) -> None:
        self._jobs().submit_job(
            submission_id=job,
            entrypoint=shlex.join(["exec", sys.executable, "-P", "-m", "farm.cluster.job", str(berth.path)]),
            # Ray hands this folder to every node, and puts it on their import path.
            runtime_env={"working_dir": str(berth.code)} if berth.code.exists() else None,
        )

    def _job_state(self, job: str) -> tuple[bool, str]:
        """Whether Ray counts a job as unfinished, and what it says of it."""
        try:
            info = self._jobs().get_job_info(job)
        except FarmError, OSError, RuntimeError:  # a restarted Ray knows no such job
            return False, "Ray was stopped or restarted."
        return not info.status.is_terminal(), info.message or ""


def serve(agent: Agent) -> None:
    for line in sys.stdin:
        question, arguments = json.loads(line)
        try:
            reply = [getattr(agent, question)(**arguments), None]
        except (FarmError, OSError) as error:
            reply = [None, str(error)]
        except Exception as error:  # Ray's client raises many kinds
            reply = [None, f"{type(error).__name__}: {error}"]
        print(ANSWER + json.dumps(reply), flush=True)


if __name__ == "__main__":
    os.environ["no_proxy"] = "*"  # the token is for the dashboard on loopback alone
    serve(Agent(Path.home()))
