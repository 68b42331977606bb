"""Printing rows as a table, CSV, JSON, Markdown or LaTeX. Users' text stays text in each."""

import csv
import json
import math
import re
import sys
from collections.abc import Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pyarrow as pa

Rows = Sequence[Sequence[Any]]

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "\n": " "}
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


def print_table(table: "pa.Table", format: Format) -> None:
    print_rows(
        table.column_names, list(zip(*(column.to_pylist() for column in table.columns), strict=True)), format
    )


def print_rows(headers: Sequence[str], rows: Rows, format: Format = Format.table) -> None:
    if format is Format.json:
        records = [dict(zip(headers, map(_finite, row), strict=True)) for row in rows]
        print("[" + ",\n ".join(json.dumps(record, default=_jsonable) for record in records) + "]")
    elif format is Format.csv:
        csv.writer(sys.stdout, lineterminator="\n").writerows(map(_csv_cell, row) for row in [headers, *rows])
    else:
        from farm.display import printable

        numeric = [any(isinstance(row[index], int | float) for row in rows) for index in range(len(headers))]
        cells = [[printable(as_text(cell)) for cell in row] for row in [headers, *rows]]
        {Format.table: _terminal, Format.markdown: _markdown, Format.latex: _latex}[format](cells, numeric)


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
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _jsonable(value: Any) -> Any:
    return float(value) if hasattr(value, "__float__") else str(value)


def _csv_cell(value: Any) -> Any:
    if isinstance(value, list | dict):
        return json.dumps(value, default=_jsonable)
    # A spreadsheet would run such text as a formula.
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value


def _terminal(cells: list[list[str]], numeric: list[bool]) -> None:
    from rich.cells import cell_len
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    console = Console()
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    # Only a short, wide table on a screen is worth wrapping. Rich takes seconds over thousands of rows.
    if console.is_terminal and sum(widths) + 2 * (len(widths) - 1) > console.width and len(cells) <= 200:
        table = Table(box=None, pad_edge=False)
        for header, right, width in zip(cells[0], numeric, widths, strict=True):
            table.add_column(
                Text(header), justify="right" if right else "left", overflow="fold", no_wrap=width <= 14
            )
        for row in cells[1:]:
            table.add_row(*map(Text, row))
        console.print(table)
        return
    for row in cells:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        padded = (
            gap + cell if right else cell + gap for cell, gap, right in zip(row, gaps, numeric, strict=True)
        )
        print("  ".join(padded).rstrip())


def _markdown(cells: list[list[str]], numeric: list[bool]) -> None:
    # An underscore inside a word means nothing to Markdown, and names are full of them.
    special = re.compile(r"[\\|`*<\[\]~&$]|(?<![^\W_])_|_(?![^\W_])")
    lines = [[special.sub(r"\\\g<0>", cell).replace("\n", " ") for cell in row] for row in cells]
    lines.insert(1, ["---:" if right else "---" for right in numeric])
    print("\n".join(f"| {' | '.join(line)} |" for line in lines))


def _latex(cells: list[list[str]], numeric: list[bool]) -> None:
    header, *body = (
        " & ".join(cell.translate(str.maketrans(_LATEX)) for cell in row) + r" \\" for row in cells
    )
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
