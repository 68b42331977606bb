"""The examples in the docs run, and their generated tables are current."""

import contextlib
import io
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from ruamel.yaml import YAML
from typer.testing import CliRunner

import farm
from farm.cli import app
from farm.cli.formats import Format
from farm.cli.parts import parts
from farm.data.layouts.phantoms import phantom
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
def runs(tmp_path_factory):
    """The pages share their runs, so that a sweep which two of them show trains once."""
    folder = tmp_path_factory.mktemp("docs")
    result = run_farm("sweep", "quickstart", cwd=folder)
    assert result.returncode == 0, result.stderr
    return folder / "runs"


def lay_out_data(folder):
    """What the examples assume: labelled images, another site's under other names, and new ones."""
    draw_images(folder / "images")
    for label, name in (("benign", "B"), ("malignant", "M")):
        for place in (folder / "other_site" / name, folder / "new"):
            place.mkdir(parents=True, exist_ok=True)
            for number in range(6):
                image, _ = phantom(label, np.random.default_rng([number, len(place.name), ord(name)]))
                Image.fromarray(image).save(place / f"{name}{number}.png")


@pytest.mark.download
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "sh", "python")], ids=lambda page: page.name
)
def test_a_pages_commands_run(page, runs, tmp_path, monkeypatch):
    lay_out_data(tmp_path)
    (tmp_path / "runs").symlink_to(runs)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    for language, code in blocks(page, "sh", "python"):
        if language == "python":
            exec(code, {})
            continue
        for line in code.splitlines():
            program, *arguments = shlex.split(line, comments=True)
            if program == "farm" and ">" not in arguments:  # in this process, which saves importing torch
                result = CliRunner().invoke(app, arguments, catch_exceptions=False)
                assert result.exit_code == 0, f"{line}\n{result.output}"
            else:
                subprocess.run(["bash", "-ec", line], check=True)


if __name__ == "__main__":
    page = ROOT / "docs/parts.md"
    page.write_text(with_current_tables(page.read_text()))
