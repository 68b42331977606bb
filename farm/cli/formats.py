"""Printing rows as a table, CSV, JSON, Markdown or LaTeX. Users' text stays text in each."""

import csv
import json
import math
import re
import shutil
import sys
import textwrap
from collections.abc import Sequence
from decimal import Decimal
from enum import StrEnum
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pyarrow as pa

Rows = Sequence[Sequence[Any]]

_ROOM_TO_WRAP = 36  # characters
_NOTE_WIDTH = 80

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "*": "{*}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}"}
_LATEX |= {special: f"\\{special}" for special in "&%$#_{}"}


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"
    markdown = "markdown"
    latex = "latex"

    @property
    def for_people(self) -> bool:
        return self not in (Format.csv, Format.json)


class Score(float):
    """A metric, which people read to three decimals."""


def print_table(table: pa.Table, format: Format, *, leaky: bool = False) -> None:
    # Arrow would import pandas to turn a time into a Python object.
    columns = (
        each.cast("string") if str(each.type).startswith("timestamp") else each for each in table.columns
    )
    rows = list(zip(*(each.to_pylist() for each in columns), strict=True))
    print_rows(table.column_names, rows, format, leaky=leaky)


def print_rows(
    headers: Sequence[str], rows: Rows, format: Format = Format.table, *, leaky: bool = False
) -> None:
    """`leaky` adds a column that says so, in the formats whose notes go to stderr and so miss a file."""
    if leaky and format is not Format.table:
        headers, rows = [*headers, "leaky"], [[*row, True] for row in rows]
    if format is Format.json:
        records = [dict(zip(headers, map(_finite, row), strict=True)) for row in rows]
        print("[" + ",\n ".join(json.dumps(record, default=_jsonable) for record in records) + "]")
    elif format is Format.csv:
        csv.writer(sys.stdout, lineterminator="\n").writerows(map(_csv_cell, row) for row in [headers, *rows])
    else:
        from farm.display import printable

        numbers = int | float | Decimal
        numeric = [any(isinstance(row[index], numbers) for row in rows) for index in range(len(headers))]
        cells = [
            [printable(re.sub(r"[\n\t]", " ", as_text(cell))) for cell in row] for row in [headers, *rows]
        ]
        {Format.table: _terminal, Format.markdown: _markdown, Format.latex: _latex}[format](cells, numeric)


def print_scores(
    table: pa.Table, format: Format, columns: Sequence[str] | None = None, *, leaky: bool = False
) -> None:
    """Print a table of metrics. For people, each is joined with its `_low` and `_high` columns."""
    if not format.for_people:
        print_table(table, format, leaky=leaky)
        return
    bounds = {f"{name}_{end}" for name in table.column_names for end in ("low", "high")}
    names = columns or [name for name in table.column_names if name not in bounds]

    def cell(row: dict[str, Any], name: str) -> Any:
        if f"{name}_low" in row:
            return with_interval(row[name], row[f"{name}_low"], row[f"{name}_high"])
        return Score(row[name]) if isinstance(row[name], float) else row[name]

    print_rows(names, [[cell(row, name) for name in names] for row in table.to_pylist()], format, leaky=leaky)


def print_notes(notes: Sequence[str], format: Format, *, indent: int = 0, gap: bool = True) -> None:
    """Print prose beside a table: on stderr, where stdout is meant for a file.

    `indent` applies to all but the first line of each note, and `gap` puts a blank line before the first.
    """
    from farm.display import printable

    width, hang = min(_screen_width() or _NOTE_WIDTH, 110), " " * indent
    lines = [""] * (gap and bool(notes))
    for note in notes:
        for number, text in enumerate(printable(note).split("\n")):
            first = hang if number else ""
            lines += textwrap.wrap(
                text, width, initial_indent=first, subsequent_indent=hang, break_on_hyphens=False
            )
    if gap and notes and format is Format.markdown:
        print()  # or the next table would run on from the last
    sys.stdout.flush()
    for line in lines:
        print(line, file=sys.stdout if format is Format.table else sys.stderr)


def with_interval(score: float | None, low: float | None = None, high: float | None = None) -> str:
    """Such as `0.942 (0.921-0.958)`."""
    if score is None:
        return ""
    if low is None or high is None:
        return f"{score:.3f}"
    return f"{score:.3f} ({low:.3f}{' to ' if low < 0 else '-'}{high:.3f})"


def as_text(value: Any) -> str:
    if isinstance(value, Score):
        return f"{value:.3f}"
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 1e4 else f"{value:.4g}"
    if isinstance(value, list):
        return f"[{', '.join(map(as_text, value))}]"
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _finite(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_finite, value))
    if isinstance(value, dict):
        return {name: _finite(each) for name, each in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _jsonable(value: Any) -> Any:
    if isinstance(value, Decimal) and value == value.to_integral_value():  # as SQL's sum of integers is
        return int(value)
    return float(value) if hasattr(value, "__float__") else str(value)


def _csv_cell(value: Any) -> Any:
    if isinstance(value, list | dict):
        return json.dumps(value, default=_jsonable)
    # A spreadsheet would run such text as a formula.
    return f"'{value}" if isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value) else value


def _screen_width() -> int | None:
    """None for a pipe or a file, where a row stays one line."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def _terminal(cells: list[list[str]], numeric: list[bool]) -> None:
    from rich.cells import cell_len

    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def line(row: list[str]) -> str:
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=False))
        sides = zip(row, gaps, numeric, strict=False)
        return "  ".join(gap + cell if right else cell + gap for cell, gap, right in sides).rstrip()

    screen, whole = _screen_width(), sum(widths) + 2 * (len(widths) - 1)
    if screen is None or whole <= screen:
        print("\n".join(map(line, cells)))
    elif (room := screen - whole + widths[-1]) >= -2 and len(widths) > 1 and not numeric[-1]:
        # Only the last column overflows. It wraps in place if it has room, and else goes below its row.
        beside = room >= _ROOM_TO_WRAP
        indent = " " * (screen - room if beside else min(widths[0] + 2, 6))
        for number, row in enumerate(cells):
            pieces = textwrap.wrap(row[-1], screen - len(indent), break_on_hyphens=False) or [""]
            first = [*row[:-1], pieces.pop(0)] if beside else row[:-1]
            print(line(first), *(indent + piece for piece in pieces if beside or number), sep="\n")
    elif len(cells) <= 200 and len(widths) <= screen // 8:  # Rich takes seconds over thousands of rows
        _folded(cells, numeric, widths)
    else:
        print("\n".join(map(line, cells)))


def _folded(cells: list[list[str]], numeric: list[bool], widths: list[int]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for header, right, width in zip(cells[0], numeric, widths, strict=True):
        table.add_column(
            Text(header), justify="right" if right else "left", overflow="fold", no_wrap=width <= 6
        )
    for row in cells[1:]:
        table.add_row(*map(Text, row))
    Console().print(table)


def _markdown(cells: list[list[str]], numeric: list[bool]) -> None:
    # An underscore inside a word means nothing to Markdown, and names are full of them.
    special = re.compile(r"[\\|`*<\[\]~&$]|(?<![^\W_])_|_(?![^\W_])")
    lines = [[special.sub(r"\\\g<0>", cell) for cell in row] for row in cells]
    lines.insert(1, ["---:" if right else "---" for right in numeric])
    print("\n".join(f"| {' | '.join(line)} |" for line in lines))


def _latex(cells: list[list[str]], numeric: list[bool]) -> None:
    escapes = str.maketrans(_LATEX)
    lines = (" & ".join(cell.translate(escapes) for cell in row) + r" \\" for row in cells)
    header, *body = (re.sub("-(?=-)", "-{}", line) for line in lines)  # two hyphens would become a dash
    columns = "".join("r" if right else "l" for right in numeric)
    print(
        rf"\begin{{tabular}}{{{columns}}}",
        r"\hline",
        header,
        r"\hline",
        *body,
        r"\hline",
        r"\end{tabular}",
        sep="\n",
    )
