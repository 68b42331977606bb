"""`farm sweep --cluster`: send a sweep to the head, follow it, and bring its run back.

The user's machine keeps no record of a sweep. The head files it under the run folder's path, and holds
the run only until it has come back.
"""

import itertools
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from farm.cache import Cache, digest
from farm.cluster import relay
from farm.cluster.connection import Address, Head, Unreachable
from farm.cluster.copies import continues, run_files, update
from farm.cluster.edition import differences
from farm.cluster.modules import own_modules
from farm.cluster.order import Order, make_order, request_digest
from farm.cluster.places import FILES, Berth
from farm.cluster.relay import News, Replay
from farm.data.listing import counted, some
from farm.errors import FarmError
from farm.search.opening import versions
from farm.search.status import SweepProgress
from farm.spec.loading import Spec
from farm.store.writer import locked

COPY_SECONDS = 60.0  # between copies of a running sweep's run, which are all that survives a lost head
PATIENCE = 600.0  # seconds without a connection, after which following ends
RETRY_SECONDS = 5.0


def run_on_cluster(spec: Spec, out: Path, file: Path, progress: SweepProgress, *, retry_failed: bool) -> None:
    request = request_digest(spec, retry_failed)
    with _remote_run(file, out, progress) as remote:
        earlier = remote.look()
        if earlier and earlier.running:
            if earlier.request != request:
                raise FarmError(
                    f"{remote.cluster} is running another sweep into {out}: the spec, its options, or your "
                    "own parts or weights differ. End that one by adding --stop, or choose another --out."
                )
            with locked(out), remote.detachable():
                progress.note(f"Following the sweep that is running on {remote.cluster}.")
                remote.follow([])
            return
        if earlier:
            with locked(out):
                remote.collect()
            if earlier.request == request and earlier.news.outcome == relay.COMPLETE:
                progress.note(f"The sweep had finished on {remote.cluster}.")
                return
        remote.check(spec)
        order = make_order(spec, out, progress)
        with locked(out):
            remote.send(order)
            with remote.detachable():
                remote.start(order, request, retry_failed)
                remote.follow(order.notes)


def stop_on_cluster(out: Path, file: Path, progress: SweepProgress) -> None:
    with _remote_run(file, out, progress) as remote:
        if not (seen := remote.look()):
            raise FarmError(f"{remote.cluster} has no sweep for {out}. Give the --out that it was sent with.")
        if seen.running:
            with progress.stage("Stopping the sweep"):
                remote.head.ask("stop", key=remote.key)
                while (seen := remote.look()) and seen.running:
                    time.sleep(relay.SECONDS)
        with ExitStack() as stack:
            try:
                stack.enter_context(locked(out))
            except FarmError:
                progress.note(f"The sweep has ended. Another command holds {out}, so nothing is fetched.")
                return
            remote.collect()
        progress.note(f"The sweep has ended, and its finished trials are in {out}.")


@dataclass(frozen=True)
class Sighting:
    request: str
    running: bool
    news: News


@contextmanager
def _remote_run(file: Path, out: Path, progress: SweepProgress) -> Iterator[RemoteRun]:
    with progress.stage("Finding the cluster"):
        address = Address.read(file)
    with Head(address) as head, Cache.default().scratch() as scratch:
        yield RemoteRun(head, out, scratch / "run", progress)


class RemoteRun:
    """The head's copy of a run folder. Whoever copies in either direction holds the folder's lock."""

    def __init__(self, head: Head, out: Path, staging: Path, progress: SweepProgress) -> None:
        self.head, self.out, self.staging, self.progress = head, out, staging, progress
        self.key, self.cluster = digest(str(out.resolve())), head.address.cluster

    def look(self, heard: int = 0) -> Sighting | None:
        seen = self.head.ask("look", key=self.key, heard=heard)
        return seen and Sighting(seen["request"], seen["running"], News.parse(seen["news"]))

    def check(self, spec: Spec) -> None:
        """Refuse a cluster that would not run this spec with this farm."""
        ours, up = versions(), f"ray up {self.head.address.file}"
        found = self.head.ask("describe", packages=list(ours), modules=own_modules(spec).installed)
        if changed := differences(found["edition"]):
            raise FarmError(
                f"{self.cluster} runs another farm than this one: they differ in {some(changed)}. In the "
                f"checkout that this farm is installed from, run: {up}"
            )
        if found["lacking"]:
            raise FarmError(
                f"{self.cluster} lacks {some(found['lacking'])}, which the spec names. Add a line such as "
                f"'~/.farm/venv/bin/pip install PACKAGE' to setup_commands, and run: {up}"
            )
        # A suffix such as +cpu names a build, not a version.
        if other := [
            f"{name} {theirs} (here {ours[name]})"
            for name, theirs in found["versions"].items()
            if theirs.split("+")[0] != ours[name].split("+")[0]
        ]:
            self.progress.note(f"{self.cluster} has {some(other, 10)}. Its models may not load here.")

    def send(self, order: Order) -> None:
        self.head.ask("make_room", key=self.key)
        if files := order.files:
            size = sum(map(os.path.getsize, files)) / 1e6
            name = f"Sending what the head lacks of {counted(len(files), 'files')} ({size:,.0f} MB)"
            with self.progress.stage(name, len(files)) as advance:
                self.head.send(Path("/"), (file[1:] for file in files), FILES, advance)
        if kept := list(run_files(self.out)) * (self.out / "run.json").exists():
            with self.progress.stage("Sending the run so far", len(kept)) as advance:
                self.head.send(self.out, kept, Berth.of(self.key).run, advance)

    def start(self, order: Order, request: str, retry_failed: bool) -> None:
        with self.progress.stage("Starting the sweep"):
            asked = {"request": request, "out": str(self.out), "retry_failed": retry_failed}
            self.head.ask("start", key=self.key, order=asdict(order), **asked)
        self.progress.note(f"The sweep is running on {self.cluster}, and goes on if you disconnect.")

    @contextmanager
    def detachable(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            self.progress.note(f"The sweep is still running on {self.cluster}. To end it, add --stop.")
            raise

    def follow(self, said: list[str]) -> None:
        """Show the sweep until it ends, collect its run, and raise unless it is complete."""
        with Replay(self.progress, said) as replay:
            news = self._wait(replay)
        if news is None:
            raise FarmError(f"{self.cluster} no longer has the sweep. The same command starts it again.")
        self.collect()
        if news.outcome == relay.FAILED:
            raise FarmError(f"On {self.cluster}: {news.error}")
        if news.outcome != relay.COMPLETE:
            cause = "was stopped." if news.outcome else f"ended early: {news.error.strip()}"
            raise FarmError(
                f"The sweep on {self.cluster} {cause}\n"
                f"Its finished trials are in {self.out}, and the same command goes on from there."
            )

    def collect(self) -> None:
        """Bring back the run of a sweep that has ended. The head then deletes its copy."""
        aside = None
        with self.progress.stage("Fetching the run"):
            if self._fetch(checkpoints=True):
                if not continues(self.staging, self.out):
                    out = self.out.resolve()
                    names = (out.with_name(f"{out.name}-cluster-{number}") for number in itertools.count(1))
                    aside = next(name for name in names if not name.exists())
                update(aside or self.out, self.staging)
        self.head.ask("clear", key=self.key)
        if aside:
            raise FarmError(
                f"{self.out} has changed since it was sent to {self.cluster}, so it is left as it is, and "
                f"the cluster's run is now {aside}. Go on with either, through --out."
            )

    def _wait(self, replay: Replay) -> News | None:
        copied, lost = time.monotonic(), None
        while True:
            try:
                if not (seen := self.look(replay.heard)):
                    return None
                replay.tell(seen.news)
                if not seen.running:
                    return seen.news
                if time.monotonic() - copied >= COPY_SECONDS:
                    # Checkpoints are large, and are soon out of date.
                    if self._fetch(checkpoints=False) and continues(self.staging, self.out):
                        update(self.out, self.staging)
                    copied = time.monotonic()
            except Unreachable:
                if lost is None:
                    lost = time.monotonic()
                    self.progress.note("The connection is lost, which does not stop the sweep. Trying again.")
                if time.monotonic() - lost > PATIENCE:
                    raise
                time.sleep(RETRY_SECONDS)
            else:
                lost = None
                time.sleep(relay.SECONDS)

    def _fetch(self, *, checkpoints: bool) -> bool:
        if there := self.head.ask("snapshot", key=self.key, checkpoints=checkpoints):
            self.head.fetch(Berth.of(self.key).snapshot, self.staging, self.out)
        return there
