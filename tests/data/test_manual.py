from pathlib import Path

from farm.spec.data import LAYOUTS, DataSpec, SplitSpec
from farm.spec.preprocessing import STEPS

MANUAL = (Path(__file__).parents[2] / "docs" / "data.md").read_text(encoding="utf-8")


def test_every_setting_layout_and_step_is_in_the_manual():
    names = {*DataSpec.model_fields, *SplitSpec.model_fields, *LAYOUTS, *STEPS}
    assert {name for name in names if f"`{name}`" not in MANUAL} == set()
