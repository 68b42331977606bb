import csv
import io
import json
from decimal import Decimal

import pytest

from farm.cli.formats import Format, print_rows, with_interval


@pytest.fixture
def printed(capsys):
    def printed(rows, format):
        print_rows(["name", "value"], rows, format)
        return capsys.readouterr().out

    return printed


@pytest.mark.parametrize("name", ["=1+1", "+x", "-x", "@x", " =x", "\tx"])
def test_a_spreadsheet_reads_names_as_text_and_numbers_as_numbers(printed, name):
    assert list(csv.reader(io.StringIO(printed([[name, -0.25]], Format.csv))))[1] == [f"'{name}", "-0.25"]


def test_json_is_valid_and_keeps_text_as_it_is(printed):
    rows = [["=<b>\n", float("nan")], ["sum", Decimal(3)], ["nested", {"x": [float("inf")]}]]
    assert [tuple(row.values()) for row in json.loads(printed(rows, Format.json))] == [
        ("=<b>\n", None),
        ("sum", 3),
        ("nested", {"x": [None]}),
    ]


def test_latex_gets_no_command_from_a_name(printed):
    line = printed([["*a_b & 5% \\input{x} --y", 1]], Format.latex).splitlines()[4]
    assert line == r"{*}a\_b \& 5\% \textbackslash{}input\{x\} -{}-y & 1 \\"


def test_markdown_gets_no_markup_from_a_name(printed):
    assert (
        printed([["a|b <i> [c]\nd_e", 1]], Format.markdown).splitlines()[2] == r"| a\|b \<i> \[c\] d_e | 1 |"
    )


def test_a_terminal_gets_no_control_from_a_name(printed):
    assert printed([["\x1b[2J[red]\nx", 1]], Format.table).splitlines()[1].startswith(r"\x1b[2J[red] x")


def test_an_interval_below_zero_has_no_ambiguous_dash():
    assert with_interval(0.1, -0.2, 0.3) == "0.100 (-0.200 to 0.300)"
