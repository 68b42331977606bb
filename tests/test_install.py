import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.making import run_farm

ROOT = Path(__file__).parents[1]


@pytest.mark.download
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_farm_finds_its_bundled_specs(source, tmp_path, images):
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT], check=True)
        [package] = tmp_path.glob("*.whl")
    site = tmp_path / "site"
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, package], check=True
    )
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    script = "from farm.spec.loading import find_spec; print(find_spec('quickstart'))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True, **options).startswith(str(site))
    assert "probes" in run_farm("sweep", "busi", "--dry-run", "--data", images, **options).stdout
    assert list(site.glob("farm/reporting/templates/*"))
