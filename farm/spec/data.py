"""The `data` and `split` sections of a spec, and the table of layouts."""

import codecs
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from farm.errors import unknown
from farm.spec.leaks import LEAKS
from farm.spec.parts import Part, is_import_path
from farm.spec.section import Section, misplaced


@dataclass(frozen=True)
class Layout(Part):
    """`target` takes a `farm.data.listing.Request` and returns a `Listing`."""

    settings: tuple[str, ...] = ()  # those of `DataSpec` that only some layouts use


LAYOUTS = {
    "folders": Layout(
        "One folder per class, perhaps under train, val and test",
        "farm.data.layouts.folders:read",
        settings=("patient", "class_folder"),
    ),
    "table": Layout(
        "Images named in a CSV, TSV, Excel or Parquet table",
        "farm.data.layouts.table:read",
        settings=("table", "columns", "sheet", "encoding"),
    ),
    "idc": Layout("IDC histopathology patches", "farm.data.layouts.idc:read"),
    "mias": Layout("mini-MIAS mammograms", "farm.data.layouts.mias:read", settings=("table", "crop")),
    "cbis-ddsm": Layout("CBIS-DDSM mammograms", "farm.data.layouts.cbis:read", settings=("crop",)),
    "breakhis": Layout("BreakHis histopathology", "farm.data.layouts.breakhis:read"),
    "medmnist": Layout("A two-dimensional MedMNIST .npz file", "farm.data.layouts.medmnist:read"),
    "phantoms": Layout(
        "Synthetic ultrasound-like images that farm generates",
        "farm.data.layouts.phantoms:read",
        settings=("count",),
    ),
}

Count = Annotated[int, Field(ge=1)]
Seed = Annotated[int, Field(ge=0)]


def _is_set(section: Section, name: str) -> bool:
    """Go by value, so that a spec means the same after it is saved without its defaults."""
    return getattr(section, name) != type(section).model_fields[name].default


def _folder(info: ValidationInfo) -> Path:
    """Where the spec lies."""
    return Path((info.context or {}).get("folder", "."))


class Columns(Section):
    """Which columns of a table hold the file, the class and the patient."""

    image: str = "image"
    label: str = "label"
    group: str | None = None  # by default a column with a title such as patient_id; or "none"

    @model_validator(mode="before")
    @classmethod
    def _patient_is_group(cls, given: Any) -> Any:
        if not isinstance(given, dict) or "patient" not in given:
            return given
        if "group" in given:
            raise misplaced("patient", "is another name for group. Keep one of them.")
        return {"group" if role == "patient" else role: title for role, title in given.items()}

    @field_validator("label", mode="before")
    @classmethod
    def _one_label(cls, given: Any) -> Any:
        if isinstance(given, list):
            raise ValueError("multi-label data is not supported. Name one column.")
        return given


class Subsample(Section):
    """`total` images in the proportions of the classes, or `per_class` of each."""

    total: Count | None = None
    per_class: Count | None = None
    seed: Seed = 0

    @model_validator(mode="after")
    def _one_size(self) -> Self:
        if (self.total is None) == (self.per_class is None):
            raise ValueError("give either total or per_class, such as {per_class: 500}.")
        return self


class DataSpec(Section):
    path: Path | None = None
    layout: str = "folders"
    kaggle: str | None = None
    # A list selects classes. A mapping merges them: {cancer: [malignant], other: [benign, normal]}.
    classes: tuple[str, ...] | dict[str, tuple[str, ...]] | None = None
    positive: str | None = None
    where: dict[str, tuple[str, ...]] | None = None
    exclude: tuple[str, ...] = ()  # patterns such as *_tumor.png
    subsample: Subsample | None = None
    skip_unreadable: bool = False
    max_side: Annotated[int, Field(ge=32)] = 1024
    levels: tuple[int, int] | None = None  # the values of 16-bit images that become black and white
    patient: str | None = None  # a pattern that finds the patient in a path, "dicom" or "none"
    class_folder: Literal["outer", "inner"] | None = None
    table: Path | None = None
    columns: Columns | None = None
    sheet: str | None = None
    encoding: str | None = None
    crop: bool = False
    count: Annotated[int, Field(ge=6, le=100_000)] = 300
    seed: Seed = 0

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, given: Any, info: ValidationInfo) -> Any:
        if isinstance(given, str | Path):
            return {"path": (_folder(info) / Path(given).expanduser()).resolve()}
        return {"layout": "table"} | given if isinstance(given, dict) and given.get("table") else given

    @field_validator("positive", mode="before")
    @classmethod
    def _truth_is_a_name(cls, given: Any) -> Any:
        return str(given) if isinstance(given, bool) else given

    @field_validator("exclude", mode="before")
    @classmethod
    def _one_pattern(cls, given: Any) -> Any:
        return [given] if isinstance(given, str | int) else given

    @field_validator("levels", mode="before")
    @classmethod
    def _black_then_white(cls, given: Any) -> Any:
        match given:
            case None:
                return None
            case [int(black), int(white)] if black < white:
                return given
        raise ValueError(f"give the value for black and a higher one for white, as [0, 4095], not {given!r}.")

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            return name and codecs.lookup(name).name
        except LookupError:
            raise ValueError(f"unknown encoding {name!r}. Write one such as cp1252 or cp1251.") from None

    @field_validator("layout")
    @classmethod
    def _known_layout(cls, name: str) -> str:
        if name not in LAYOUTS and not is_import_path(name):
            raise ValueError(unknown("layout", name, LAYOUTS))
        return name

    @field_validator("kaggle")
    @classmethod
    def _handle(cls, handle: str | None) -> str | None:
        if handle is not None and (len(handle.split("/")) not in (2, 4) or ":" in handle):
            raise ValueError(f"{handle!r} is not a Kaggle handle. Write it as owner/data-set.")
        return handle

    @field_validator("classes", "where", mode="before")
    @classmethod
    def _names(cls, given: Any, info: ValidationInfo) -> Any:
        def words(value: Any) -> list[str]:
            return [str(item) for item in (value if isinstance(value, list | tuple) else [value])]

        if isinstance(given, dict):
            return {str(name): words(value) for name, value in given.items()}
        return words(given) if given is not None and info.field_name == "classes" else given

    @field_validator("patient")
    @classmethod
    def _pattern(cls, pattern: str | None) -> str | None:
        rule = r"a regular expression with one pair of brackets, such as '(P\d+)_', or dicom or none"
        try:
            if pattern is None or pattern in ("dicom", "none") or re.compile(pattern).groups == 1:
                return pattern
        except re.error as error:
            raise ValueError(f"{error}. Write {rule}.") from None
        raise ValueError(f"{pattern!r} is not {rule}.")

    @field_validator("subsample", mode="before")
    @classmethod
    def _bare_total(cls, given: Any) -> Any:
        return {"total": given} if isinstance(given, int | float) else given

    @field_validator("table")
    @classmethod
    def _beside_the_spec(cls, table: Path | None, info: ValidationInfo) -> Path | None:
        """A table that is not beside the spec stays relative, and is looked for in the data."""
        if table is None:
            return None
        beside = _folder(info) / table.expanduser()
        return beside.resolve() if beside.exists() else table

    @model_validator(mode="after")
    def _all_have_effect(self) -> Self:
        if self.layout in LAYOUTS:
            for name in type(self).model_fields:
                users = [key for key, layout in LAYOUTS.items() if name in layout.settings]
                if users and self.layout not in users and _is_set(self, name):
                    raise misplaced(
                        name, f"has no effect with layout {self.layout}. It is for {' and '.join(users)}."
                    )
        if self.layout == "phantoms":
            for name in ("path", "kaggle"):
                if _is_set(self, name):
                    raise misplaced(
                        name, "phantoms are generated, not read. For your own images, run: farm init DATA"
                    )
        elif self.seed:
            raise misplaced("seed", "only seeds phantoms. Did you mean split.seed or data.subsample.seed?")
        if self.layout == "table" and self.table is None:
            raise misplaced("layout", "needs the table's file, such as table: labels.csv.")
        return self

    @model_validator(mode="after")
    def _distinct_classes(self) -> Self:
        if self.classes is None:
            return self
        if len(self.classes) < 2:
            raise misplaced("classes", "name at least two classes.")
        named = [old for olds in self.merges.values() for old in olds]
        for names in (named, list(self.classes)):
            if twice := [name for name in names if names.count(name) > 1]:
                raise misplaced("classes", f"{twice[0]!r} is named twice.")
        if empty := [new for new, olds in self.merges.items() if not olds]:
            raise misplaced("classes", f"{empty[0]!r} is made of no class. List those that it merges.")
        return self

    @property
    def merges(self) -> dict[str, tuple[str, ...]]:
        """Each wanted class, and the classes of the data that it is made of. Empty keeps them all."""
        if isinstance(self.classes, dict):
            return self.classes
        return {name: (name,) for name in self.classes or ()}


class SplitSpec(Section):
    folds: Count = 5
    test: Annotated[float, Field(ge=0, lt=1)] = 0.2
    validation: Annotated[float, Field(gt=0, lt=1)] | None = None
    seed: Seed = 0
    by: str | None = None  # a column, each value of which is held out in turn
    given: bool = True  # honour the train, val and test sets that the data comes with
    leaks: tuple[str, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _validation_is_one_fold(cls, given: Any) -> Any:
        return {"folds": 1} | given if isinstance(given, dict) and given.get("validation") else given

    @field_validator("leaks", mode="before")
    @classmethod
    def _known_leaks(cls, given: Any) -> tuple[str, ...]:
        names = given if isinstance(given, list | tuple) else [given]
        for name in names:
            if not isinstance(name, str) or name not in LEAKS:
                raise ValueError(unknown("leak", name, LEAKS))
        return tuple(name for name in LEAKS if name in names)

    def is_set(self, name: str) -> bool:
        return _is_set(self, name)

    @property
    def validation_share(self) -> float:
        """The share of all images that is held out when there is one fold."""
        return self.validation or 0.1

    @model_validator(mode="after")
    def _all_have_effect(self) -> Self:
        if self.validation is not None and self.folds != 1:
            raise misplaced(
                "validation", f"has no effect with {self.folds} folds. Set folds: 1, or remove it."
            )
        if self.folds == 1 and self.test + self.validation_share >= 1:
            raise misplaced("test", "test and validation leave nothing to train on. Lower one of them.")
        if self.by is not None and not self.given:
            raise misplaced("given", "has no effect with split.by, which replaces any given split.")
        return self
