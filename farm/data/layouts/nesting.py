"""Which of two levels of folders names the classes: `benign/P1`, or `P1/benign`."""

import re
from collections import Counter

from farm.data.listing import some
from farm.errors import SettingError

_DIAGNOSIS = re.compile(
    r"benign|malignant|(ab)?normal|healthy|cancer|tumou?r|positive|negative|pos|neg|yes|no", re.I
)


def inner_is_class(chains: list[list[str]]) -> bool:
    """The outer folder is the class, unless the inner names recur. Then the names must settle it."""
    pairs = {(chain[0], chain[1]) for chain in chains if len(chain) > 1}
    outer, uses = {chain[0] for chain in chains}, Counter(name for _, name in pairs)
    inner = set(uses)
    if len(inner) < 2 or len(pairs) < 1.5 * len(inner) or len({name for name, _ in pairs}) <= len(outer) / 2:
        return False
    for names in (outer, inner):
        if names == {"0", "1"} or any(map(_DIAGNOSIS.fullmatch, names)):
            return names is inner
    if len(inner) > len(outer) and all(re.search(r"\d", name) for name in inner):  # numbered patients
        return False
    raise SettingError(
        ("data", "class_folder"),
        f"the classes could be the outer folders ({some(sorted(outer))}) or the inner ones "
        f"({some(sorted(inner))}). In a spec, add class_folder: outer or class_folder: inner under data.",
    )
