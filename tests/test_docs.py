"""The examples in the docs run, and their generated tables are current."""

import contextlib
import io
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

import farm
from farm.cli.formats import Format
from farm.cli.parts import parts
from farm.spec.loading import bundled_specs
from tests.making import draw_images, run_farm

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, *languages):
    found = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.M | re.S)
    return [(language, code) for language, code in found if language in languages]


def with_current_tables(text):
    def table(match):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            parts(*match[2].split(), format=Format.markdown)
        return match[1] + printed.getvalue()

    return re.sub(r"(<!-- farm parts (.*?) -->\n)(?:\|.*\n)*", table, text)


def test_the_tables_of_parts_are_current():
    text = (ROOT / "docs/parts.md").read_text()
    assert text == with_current_tables(text), "run: python -m tests.test_docs"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / (target or page.name)
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]


@pytest.mark.parametrize("code", [code for page in PAGES for _, code in blocks(page, "yaml")])
def test_a_yaml_example_is_valid_over_the_quickstart(code, tmp_path):
    spec = YAML().load(bundled_specs()["quickstart"])
    spec.update(YAML().load(code))
    if "path" in spec["data"]:
        (tmp_path / spec["data"]["path"]).mkdir(parents=True)
    YAML().dump(spec, tmp_path / "spec.yaml")
    assert farm.plan(tmp_path / "spec.yaml").trials > 0


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """What the examples assume: a finished quickstart, and a folder of images."""
    folder = tmp_path_factory.mktemp("docs")
    draw_images(folder / "images")
    result = run_farm("sweep", "quickstart", cwd=folder)
    assert result.returncode == 0, result.stderr
    return folder


@pytest.mark.download
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "sh", "python")], ids=lambda page: page.name
)
def test_a_pages_commands_run(page, workspace, tmp_path):
    folder = shutil.copytree(workspace, tmp_path / "work")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for language, code in blocks(page, "sh", "python"):
        command = ["bash", "-ec", code] if language == "sh" else [sys.executable, "-c", code]
        result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, f"{code}\n{result.stderr}"


if __name__ == "__main__":
    page = ROOT / "docs/parts.md"
    page.write_text(with_current_tables(page.read_text()))
