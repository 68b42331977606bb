"""Progress on stderr: live on a terminal, and plain lines anywhere else."""

import json
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from farm.search.status import Status, SweepProgress

if TYPE_CHECKING:
    from farm.store.schema import Record

LINE_SECONDS = 15.0  # between plain lines
FAILURES_SHOWN = 5


class Display(SweepProgress):
    def __init__(self) -> None:
        self.console = Console(stderr=True, highlight=False)
        self._began = self._last_line = time.monotonic()
        self._stage: tuple[Spinner, str, int | None] | None = None
        self._status: Status | None = None
        self._done = self._failures = 0
        self._live = None
        if self.console.is_interactive:
            self._live = Live(console=self.console, get_renderable=self._render, redirect_stdout=False)

    def __enter__(self) -> Self:
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()
        elif self._status:
            self._line(self._status)

    def note(self, text: str) -> None:
        self.console.print(Text(printable(text)), soft_wrap=True)

    @contextmanager
    def stage(self, name: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
        lock = threading.Lock()

        def advance(done: int) -> None:
            with lock:
                self._done += done
                if not self._live and total and self._line_is_due():
                    self.note(f"{name}: {self._done:,} of {total:,}")

        outer = self._stage, self._done
        self._stage, self._done = (Spinner("dots"), name, total), 0
        # A stage that is over at once is not worth a line.
        announcement = threading.Timer(1.0, self.note, [f"{name}..."])
        if not self._live:
            announcement.start()
        try:
            yield advance
        finally:
            announcement.cancel()
            self._stage, self._done = outer

    def show(self, status: Status) -> None:
        self._status = status
        if not self._live and self._line_is_due():
            self._line(status)

    def stored(self, record: Record) -> None:
        if error := record.row["error"]:
            self._failures += 1
            if self._failures <= FAILURES_SHOWN:
                config = json.loads(record.row["config"])
                parts = ", ".join(config[axis] for axis in ("backbone", "classifier") if axis in config)
                self.note(f"Trial {record.trial_id} ({record.row['search']}: {parts}) failed: {error}")
            elif self._failures == FAILURES_SHOWN + 1:
                self.note("More trials failed. Each reason is in the run's trials table.")

    def _line_is_due(self) -> bool:
        due = time.monotonic() - self._last_line >= LINE_SECONDS
        if due:
            self._last_line = time.monotonic()
        return due

    def _line(self, status: Status) -> None:
        searches = status.searches
        complete, pruned, failed = (
            sum(getattr(search, name) for search in searches) for name in ("complete", "pruned", "failed")
        )
        budgets = [search.budget for search in searches if search.budget is not None]
        budget = sum(budgets) if len(budgets) == len(searches) else None
        best = max((search.best for search in searches if search.best is not None), default=None)
        parts = [
            f"{_out_of(complete + pruned + failed, budget)} trials: "
            f"{complete:,} complete, {pruned:,} pruned, {failed:,} failed"
        ]
        parts += [f"best {status.metric} {best:.3f}"] if best is not None else []
        parts += [left] if (left := _time_left(status)) else []
        self.note(f"[{clock(time.monotonic() - self._began)}] {'; '.join(parts)}")

    def _render(self) -> RenderableType:
        shown: list[RenderableType] = []
        if stage := self._stage:
            spinner, name, total = stage
            spinner.update(text=Text(printable(f"{name} {self._done:,}/{total:,}" if total else name)))
            shown.append(spinner)
        if status := self._status:
            table = Table("search", "", box=None, pad_edge=False)
            for header in ("done", "complete", "pruned", "failed", f"best {status.metric}", "left"):
                table.add_column(header, justify="right", no_wrap=True)
            for search in status.searches:
                done = search.complete + search.pruned + search.failed
                table.add_row(
                    Text(printable(search.name), "bold" if search.running else ""),
                    ProgressBar(search.budget, done, width=12),
                    _out_of(done, search.budget),
                    f"{search.complete:,}",
                    f"{search.pruned:,}",
                    Text(f"{search.failed:,}", "red" if search.failed else ""),
                    "" if search.best is None else f"{search.best:.3f}",
                    clock(min(search.seconds_left, status.seconds_allowed)) if search.seconds_left else "",
                )
            parts = [f"{clock(time.monotonic() - self._began)} elapsed", _time_left(status)]
            shown += [table, Text(", ".join(filter(None, parts)), "dim")]
        return Group(*shown)


def printable(text: str) -> str:
    """Keep a user's text from steering the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda found: ascii(found[0])[1:-1], text)


def _out_of(done: int, budget: int | None) -> str:
    return f"{done:,}" if budget is None else f"{done:,}/{budget:,}"


def _time_left(status: Status) -> str:
    searches = status.searches
    known = sum(search.seconds_left or 0 for search in searches)
    unknown = any(search.seconds_left is None for search in searches)
    if known > status.seconds_allowed:
        known, unknown = status.seconds_allowed, False
    return f"{'over' if unknown else 'about'} {clock(known)} left" if known else ""


def clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"
