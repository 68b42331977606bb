"""Scales, and the frame of a plot."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from markupsafe import Markup

from farm.reporting.figures.svg import FAINT, GRID, MUTED, Figure, legend, line, lines, tag, text
from farm.reporting.wording import known

# Three plots of this width fill the page, and one fills a phone or a journal's column.
WIDTH, HEIGHT = 344, 280
LEAST_SPAN = 0.02  # of an axis, so that a trifling gap does not fill the plot


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    ticks: dict[float, str]
    log: bool = False
    start: float = 0
    end: float = 1

    def __call__(self, value: float) -> float:
        low, high = self.low, self.high
        if self.log:
            low, high, value = map(math.log, (low, high, value))
        return self.start + (self.end - self.start) * (value - low) / (high - low)

    def onto(self, start: float, end: float) -> Scale:
        return replace(self, start=start, end=end)


def linear(values: Iterable[float | None], most: int = 5, ceiling: float = math.inf) -> Scale:
    """Round limits around the values, with at most about `most` steps between them."""
    finite = [value for value in values if value is not None and known(value)] or [0, 1]
    low, high = min(finite), max(finite)
    if (lacking := LEAST_SPAN - (high - low)) > 0:
        high = min(ceiling, max(high + lacking / 2, LEAST_SPAN if low >= 0 else high))
        low = high - LEAST_SPAN
    step = _step((high - low) / most)
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    digits = max(0, -math.floor(math.log10(step) + 1e-9))
    ticks = {index * step: f"{index * step:,.{digits}f}" for index in range(first, last + 1)}
    return Scale(first * step, last * step, ticks)


def scores(values: Iterable[float | None], most: int = 5) -> Scale:
    return linear(values, most, ceiling=1)


def counting(last: float, first: float = 1) -> Scale:
    """For trials, folds or epochs, from 1, or a share of the first epoch, to `last`."""
    last = math.ceil(last)
    step = max(1, round(_step(last / 6)))
    marked = sorted({1, *range(step, last + 1, step)})
    margin = max(0.3, last * 0.02)
    return Scale(first - margin, last + margin, {number: f"{number:,}" for number in marked})


def logarithmic(values: Sequence[float]) -> Scale:
    low, high = min(values) / 1.5, max(values) * 1.5
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for multiples in ((1,), (1, 3), (1, 2, 5), (1, 1.5, 2, 3, 4, 5, 6, 8)):
        marks = [each * 10.0**power for power in powers for each in multiples]
        if len(marks := [mark for mark in marks if low <= mark <= high]) >= 3:
            break
    return Scale(low, high, {mark: _short(mark) for mark in marks[:: len(marks) // 7 + 1]}, log=True)


def _step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * each for each in (1, 2, 5, 10) if power * each >= least * (1 - 1e-9))


def _short(value: float) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if value >= size:
            return f"{value / size:g}{suffix}"
    return f"{value:g}"


def vertical_grid(x: Scale, top: float, bottom: float) -> Markup:
    """Grid lines, with their labels beneath."""
    return tag(
        "g",
        lines(([(x(tick), top), (x(tick), bottom)] for tick in x.ticks), GRID),
        *(
            text(x(tick), bottom + 11, label, "middle", size=11, fill=MUTED)
            for tick, label in x.ticks.items()
        ),
    )


class Plot:
    """Two labelled axes, and what is drawn between them."""

    def __init__(self, x: Scale, y: Scale, x_label: str, y_label: str, height: int = HEIGHT) -> None:
        self.height = height
        left, right, top, bottom = 54, WIDTH - 14, 12, height - 42
        self.x, self.y = x.onto(left, right), y.onto(bottom, top)
        self.parts = [
            vertical_grid(self.x, top, bottom),
            lines(([(left, self.y(tick)), (right, self.y(tick))] for tick in y.ticks), GRID),
            *(text(left - 6, self.y(at), label, "end", size=11, fill=MUTED) for at, label in y.ticks.items()),
            line(left, bottom, right, bottom, FAINT),
            text((left + right) / 2, bottom + 29, x_label, "middle"),
            text(10, (top + bottom) / 2, y_label, "middle", turn=-90, room=bottom - top),
        ]

    def at(self, points: Iterable[tuple[float, float]]) -> list[tuple[float, float]]:
        return [(self.x(x), self.y(y)) for x, y in points]

    def add(self, *parts: Markup) -> None:
        self.parts += parts

    def figure(self, name: str, title: str, caption: str, entries: Iterable[tuple[Markup, str]]) -> Figure:
        key, height = legend(14, self.height + 8, WIDTH - 24, entries)
        return Figure(name, title, caption, WIDTH, self.height + height + 4, [*self.parts, key])
