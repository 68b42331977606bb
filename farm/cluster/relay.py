"""A sweep's progress, written down on the head and shown on the user's machine."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from pydantic import TypeAdapter

from farm.search.status import Status, SweepProgress
from farm.store.schema import Record
from farm.store.writer import write_text

SECONDS = 1.0  # between writes, and between reads
FAILURES_KEPT = 20  # more than a display shows
COMPLETE, STOPPED, FAILED = "complete", "stopped", "failed"


@dataclass
class Stage:
    name: str
    total: int | None
    done: int = 0


@dataclass
class News:
    events: list[str | dict[str, str]] = field(default_factory=list)  # notes, and rows of failed trials
    stage: Stage | None = None
    status: Status | None = None
    outcome: str | None = None  # None until the sweep ends, and for ever if it is killed
    error: str = ""

    def since(self, event: int) -> dict[str, Any]:
        return asdict(replace(self, events=self.events[event:]))

    @staticmethod
    def parse(plain: dict[str, Any]) -> News:
        return _NEWS.validate_python(plain)


_NEWS = TypeAdapter(News)


class Journal(SweepProgress):
    """Keeps the news in a file, so that nothing waits for a reader and any number may come and go."""

    def __init__(self, file: Path) -> None:
        self.file, self.news = file, News()
        self._failures, self._written = 0, ""
        self._closed, self._counting = threading.Event(), threading.Lock()
        self._writer = threading.Thread(target=self._keep_writing, daemon=True)

    def __enter__(self) -> Self:
        self._writer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._writer.join()
        self._write()

    def note(self, text: str) -> None:
        self.news.events.append(text)

    @contextmanager
    def stage(self, name: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
        def advance(done: int) -> None:
            with self._counting:
                stage.done += done

        outer, stage = self.news.stage, Stage(name, total)
        self.news.stage = stage
        try:
            yield advance
        finally:
            self.news.stage = outer

    def show(self, status: Status) -> None:
        self.news.status = status

    def stored(self, record: Record) -> None:
        if record.row["error"] and self._failures < FAILURES_KEPT:
            self._failures += 1
            self.news.events.append(
                {name: record.row[name] for name in ("trial_id", "search", "config", "error")}
            )

    def _keep_writing(self) -> None:
        while not self._closed.wait(SECONDS):
            self._write()

    def _write(self) -> None:
        if (text := json.dumps(self.news.since(0))) != self._written:
            with suppress(OSError):  # the sweep itself reports a full disk
                write_text(self.file, text)
                self._written = text


class Replay:
    """Tells a display each piece of news once."""

    def __init__(self, progress: SweepProgress, said: list[str]) -> None:
        self.progress, self.said = progress, said
        self.heard = 0  # how many events
        self._stack = ExitStack()
        self._stage: tuple[Stage, Callable[[int], None]] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def tell(self, news: News) -> None:
        self.heard += len(news.events)
        for event in news.events:
            if isinstance(event, dict):
                self.progress.stored(Record(event))
            elif event not in self.said:
                self.progress.note(event)
        self._enter(news.stage)
        if news.status:
            self.progress.show(news.status)

    def _enter(self, stage: Stage | None) -> None:
        if self._stage and (not stage or replace(stage, done=0) != replace(self._stage[0], done=0)):
            self._stack.close()
            self._stage = None
        if stage:
            shown, advance = self._stage or (
                replace(stage, done=0),
                self._stack.enter_context(self.progress.stage(stage.name, stage.total)),
            )
            if stage.done > shown.done:
                advance(stage.done - shown.done)
            self._stage = stage, advance
