"""Estimates with their intervals, a line each, in panels side by side."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from farm.reporting.figures.axes import scores, vertical_grid
from farm.reporting.figures.svg import BLUE, MUTED, Figure, dot, line, text, widest
from farm.reporting.results import Results
from farm.reporting.wording import known, score, span
from farm.store.schema import Row

LABEL_ROOM, MOST_SEARCHES = 330, 20


@dataclass(frozen=True)
class Estimate:
    value: float | None
    low: float | None = None
    high: float | None = None

    @classmethod
    def of(cls, row: Row, metric: str) -> Estimate:
        return cls(row[metric], row[f"{metric}_low"], row[f"{metric}_high"])

    @property
    def interval(self) -> str:
        return span((self.low, self.high))


@dataclass(frozen=True)
class Line:
    label: str
    detail: str
    estimates: list[Estimate]  # one for each panel, or none if no trial was complete


def interval_panels(
    lines: Sequence[Line], titles: Sequence[str], width: int
) -> tuple[int, int, list[Markup]]:
    """The width, the height and the parts of a figure. Each panel is `width` wide."""
    pitch = 34 if any(each.detail for each in lines) else 26
    left = widest((words for each in lines for words in (each.label, each.detail)), LABEL_ROOM) + 28
    top, bottom = 26, 26 + pitch * len(lines)
    parts = []
    for panel, title in enumerate(titles):
        shown = {index: each.estimates[panel] for index, each in enumerate(lines) if each.estimates}
        start = left + panel * width
        values = (value for each in shown.values() for value in (each.value, each.low, each.high))
        x = scores(values, width // 60).onto(start, start + width - 66)
        parts += [text(start, 12, title, bold=True, room=width - 16), vertical_grid(x, top, bottom)]
        for index, each in shown.items():
            y = top + (index + 0.5) * pitch
            if each.low is not None and each.high is not None and each.interval:
                parts.append(line(x(each.low), y, x(each.high), y, BLUE, 1.6))
            if each.value is not None and known(each.value):
                parts.append(dot(x(each.value), y, BLUE, 3, tip=each.interval))
            parts.append(text(x.end + 8, y, score(each.value), size=11))
    for index, each_line in enumerate(lines):
        y = top + (index + 0.5) * pitch
        parts.append(text(left - 20, y - 7 * bool(each_line.detail), each_line.label, "end", room=LABEL_ROOM))
        if each_line.detail:
            parts.append(
                text(left - 20, y + 7, each_line.detail, "end", room=LABEL_ROOM, size=11, fill=MUTED)
            )
        if not each_line.estimates:
            parts.append(text(left + 5, y, "no trial complete", size=11, fill=MUTED))
    return left + width * len(titles), bottom + 24, parts


def best_of_each_search(results: Results) -> Iterator[Figure]:
    leaders = results.leaders("search")
    if len(leaders) < 2:
        return
    rows = [results.row(index) for index in list(leaders.values())[:MOST_SEARCHES]]
    lines = [Line(row["search"], row["configuration"], [Estimate.of(row, results.metric)]) for row in rows]
    caption = f"Pooled over {results.held_out:,} held-out images, and not corrected for selection."
    if lines[0].estimates[0].interval:
        caption += " Bars are 95% intervals."
    if len(leaders) > MOST_SEARCHES:
        caption += f" The best {MOST_SEARCHES} of {len(leaders):,} searches are shown."
    panels = interval_panels(lines, [results.metric_title], 420)
    yield Figure("best-of-each-search", "The best of each search", caption, *panels)
