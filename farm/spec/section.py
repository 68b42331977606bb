"""The fixed-shape parts of a spec, validated by pydantic."""

import re
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

from farm.errors import SettingError, unknown

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_LONGEST_DAYS = 365


def _seconds(given: Any) -> float:
    text = str(given).lower().replace(" ", "")
    spans = re.findall(r"(\d+\.?\d*)(s|min|m|h|d)", text)
    seconds = sum(float(number) * _SECONDS[unit[0]] for number, unit in spans)
    if not seconds or "".join(map("".join, spans)) != text:
        raise ValueError(f"{given!r} is no length of time. Give its unit, as in 90s, 30m or 1h30m.")
    if seconds > _LONGEST_DAYS * _SECONDS["d"]:
        raise ValueError(f"{given!r} is too long. Give {_LONGEST_DAYS}d at most.")
    return seconds


Duration = Annotated[float, BeforeValidator(_seconds)]


class Section(BaseModel):
    """A mapping with known keys.

    A validator raises `ValueError`, or `misplaced(key, problem)` to point at one of its own keys.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise misplaced(key, unknown("setting", key, cls.model_fields))
        return given


def misplaced(key: str, problem: str) -> ValueError:
    return ValueError(SettingError((key,), problem))
