"""The fixed-shape parts of a spec, validated by pydantic."""

from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from farm.errors import SettingError, unknown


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
