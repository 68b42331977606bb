import re
from pathlib import Path

from ruamel.yaml import YAML

from farm.spec.data import LAYOUTS, DataSpec, SplitSpec
from farm.spec.preprocessing import STEPS

MANUAL = (Path(__file__).parents[2] / "docs" / "data.md").read_text(encoding="utf-8")


def test_every_setting_layout_and_step_is_in_the_manual():
    names = {*DataSpec.model_fields, *SplitSpec.model_fields, *LAYOUTS, *STEPS}
    assert {name for name in names if f"`{name}`" not in MANUAL} == set()


def test_the_manuals_examples_are_valid():
    examples = [YAML(typ="safe").load(text) for text in re.findall(r"```yaml\n(.*?)```", MANUAL, re.S)]
    assert examples
    for example in examples:
        DataSpec.model_validate(example["data"])
        SplitSpec.model_validate(example.get("split", {}))
