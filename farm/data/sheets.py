"""A CSV, TSV, Excel or Parquet file as rows of text, wherever in it the table starts."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from farm.data.titles import is_usual_title, plain
from farm.errors import FarmError, SettingError, unknown

EXCEL_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", *EXCEL_SUFFIXES)
MAX_BYTES = 500 * 10**6
_TOP = 50  # rows in which the header is looked for

Row = tuple[int, list[str]]  # its number as a spreadsheet shows it, and its cells


@dataclass(frozen=True)
class Sheet:
    file: Path
    header: list[str]
    rows: list[Row]  # as wide as the header

    def find(self, name: str) -> int | None:
        """The column that `name` means, whatever its case and spacing."""
        places = [place for place, title in enumerate(self.header) if plain(title) == plain(name)]
        if len(places) > 1:
            raise FarmError(f"{self.file} has {len(places)} columns named {name!r}. Rename all but one.")
        return places[0] if places else None

    def column(self, place: int) -> list[str]:
        return [cells[place] for _, cells in self.rows]


def is_table(path: str) -> bool:
    """Surely a table: a .txt file is more often prose, and Excel marks an open workbook with a ~$ file."""
    return path.lower().endswith(TABLE_SUFFIXES) and not re.search(r"\.txt$|(^|/)~\$[^/]*$", path, re.I)


def read_sheet(
    file: Path, wanted: Sequence[str] = (), sheet: str | None = None, encoding: str | None = None
) -> Sheet:
    """The header is the first row that has the `wanted` titles, or else the one that looks most like it."""
    if sheet is not None and file.suffix.lower() not in EXCEL_SUFFIXES:
        raise SettingError(("data", "sheet"), f"has no effect, as {file.name} is not a workbook. Remove it.")
    if encoding is not None and file.suffix.lower() in (".parquet", *EXCEL_SUFFIXES):
        raise SettingError(("data", "encoding"), f"has no effect, as {file.name} is not text. Remove it.")
    pages = read_pages(file, encoding)
    if sheet is not None:
        if sheet not in pages:
            raise SettingError(("data", "sheet"), unknown("sheet", sheet, pages))
        pages = {sheet: pages[sheet]}
    titles = set(map(plain, wanted))
    starts = {
        name: [place for place, (_, cells) in enumerate(rows[:_TOP]) if titles <= set(map(plain, cells))]
        for name, rows in pages.items()
    }
    fitting = [name for name, places in starts.items() if places and wanted]
    if len(fitting) > 1:
        raise SettingError(
            ("data", "table"), f"the sheets {fitting} of {file.name} all fit. Choose with data.sheet."
        )
    rows = pages[fitting[0]] if fitting else max(pages.values(), key=len, default=[])
    start = starts[fitting[0]][0] if fitting else _likeliest_header(rows)
    if len(rows) < start + 2:
        raise FarmError(f"{file} has no rows under a header. The first row names the columns.")
    header = rows[start][1]
    body = []
    for number, cells in rows[start + 1 :]:
        if any(cells[len(header) :]):
            raise FarmError(
                f"{file}, row {number}: {len(cells)} cells under {len(header)} titles. "
                "Put quotes around any value that holds the separator."
            )
        cells = (cells + [""] * len(header))[: len(header)]
        if cells != header:  # tables that were joined end to end repeat it
            body.append((number, cells))
    return Sheet(file, header, body)


def read_lines(file: Path, encoding: str | None = None) -> list[str]:
    """UTF-8 and UTF-16 show in the bytes. Any bytes are text in many code pages, so those must be named."""
    from charset_normalizer import from_bytes

    allowed = [encoding] if encoding else ["utf_8", "utf_16"]
    with _reading(file):
        text = from_bytes(file.read_bytes(), cp_isolation=allowed, threshold=1).best()
        if text is None:
            raise FarmError(
                f"{file} is not text in {encoding or 'UTF-8 or UTF-16'}, and its bytes do not say which "
                "alphabet they are in. Save it again as CSV UTF-8 or .xlsx. With layout: table, "
                "data.encoding can name it instead: cp1252 for Western European, cp1251 for Cyrillic."
            )
        return io.StringIO(str(text), newline=None).readlines()


@contextmanager
def _reading(file: Path) -> Iterator[None]:
    try:
        if file.stat().st_size > MAX_BYTES:
            raise FarmError(f"{file} is larger than {MAX_BYTES // 10**6} MB, the limit for a table.")
        yield
    except FarmError:
        raise
    except Exception as error:  # each format's library has its own errors
        reason = getattr(error, "strerror", None) or error
        raise FarmError(f"Cannot read {file}: {reason}. Save it again as CSV (UTF-8) or .xlsx.") from error


def read_pages(file: Path, encoding: str | None = None) -> dict[str, list[Row]]:
    """The rows that are not empty, for each sheet of the file."""
    with _reading(file):
        pages = _load(file, encoding)
    numbered = {
        name: enumerate(([_text(cell) for cell in row] for row in rows), 1) for name, rows in pages.items()
    }
    return {name: [row for row in rows if any(row[1])] for name, rows in numbered.items()}


def _load(file: Path, encoding: str | None) -> dict[str, Sequence[Sequence[object]]]:
    if file.suffix.lower() == ".parquet":
        import pyarrow.parquet

        table = pyarrow.parquet.read_table(file)
        return {
            "": [table.column_names, *zip(*(column.to_pylist() for column in table.columns), strict=True)]
        }
    if file.suffix.lower() in EXCEL_SUFFIXES:
        from python_calamine import CalamineWorkbook

        with CalamineWorkbook.from_path(file) as book:
            return {
                name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
                for name in book.sheet_names
            }
    lines = read_lines(file, encoding)

    def fit(separator: str) -> tuple[int, int]:
        widths = Counter(len(row) for row in csv.reader(lines[:_TOP], delimiter=separator) if len(row) > 1)
        return max(((count, width) for width, count in widths.items()), default=(0, 0))

    # csv.Sniffer gives up on a title row. Without `strict`, a stray quote would swallow the rows after it.
    rows: list[list[str]] = []
    try:
        rows += csv.reader(lines, delimiter=max("\t;,|", key=fit), skipinitialspace=True, strict=True)
    except csv.Error as error:
        raise FarmError(f"{file}, row {len(rows) + 1}: {error}. Look there for a stray quote.") from None
    return {"": rows}


def _text(cell: object) -> str:
    if cell is None or cell != cell:  # NaN
        return ""
    if isinstance(cell, float) and cell.is_integer():  # how spreadsheets hold whole numbers
        return str(int(cell))
    return str(cell).replace("\ufeff", "").replace("\u200b", "").strip()


def _likeliest_header(rows: list[Row]) -> int:
    """The row with most of the usual titles, or else the first that is as wide as the rest."""
    top = [cells for _, cells in rows[:_TOP]]
    filled = [sum(map(bool, cells)) for cells in top]
    usual = max(filled, key=filled.count, default=0)
    uses = Counter(cell for cells in set(map(tuple, top)) for cell in cells)

    def merit(place: int) -> tuple[int, bool]:
        titles = sum(uses[cell] == 1 and is_usual_title(cell) for cell in top[place])
        # pandas leaves its index, the first column, untitled.
        return titles, filled[place] + (not top[place][0]) >= usual

    return max(
        (place for place, size in enumerate(filled) if size >= max(usual - 1, 2)), key=merit, default=0
    )
