"""`model.json` of an exported model. It may come from a stranger, so each name in it is checked."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from farm.data.decode import Decoding
from farm.errors import FarmError
from farm.spec.ensembles import StatisticsSpec
from farm.spec.leaks import LEAKS, leak_warning
from farm.spec.parts import is_import_path
from farm.store.models import MANIFEST, read_manifest

FORMAT, FORMAT_VERSION = "farm model", 1
CARD, SIGNATURES = "MODEL_CARD.md", "signatures.npz"
RESEARCH_USE = "For research only. This model is no medical device, and must not guide the care of a patient."

Digest = Annotated[str, Field(pattern=r"^[0-9a-f]+$")]
InnerFile = Annotated[str, Field(pattern=r"^(\w+/)?\w+\.\w+$")]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="allow", defer_build=True)


class SavedBackbone(_Part):
    name: str = Field(pattern=r"^\w[\w.\-]*$")  # timm would fetch or read a name such as hf-hub:owner/model


class Member(_Part):
    """Its other keys are those of `Trial.to_json`."""

    trial_id: Digest
    weight: float = Field(gt=0)
    model: str
    epochs: int | None
    own_code: list[tuple[str, str]]
    config: dict[str, Any]
    backbone: SavedBackbone | None
    weights: Digest | None
    precision: Literal["fp32", "bf16", "fp16"]

    @property
    def own_parts(self) -> dict[str, str]:
        """The import paths that predicting needs, each with its axis."""
        return {
            part: axis
            for axis in ("classifier", "preprocess")
            for part in str(self.config.get(axis)).split("+")
            if is_import_path(part)
        }


class Scores(_Part):
    images: int
    scores: dict[str, float]
    intervals: dict[str, list[float]]


class Manifest(_Part):
    format: str = FORMAT
    format_version: int = FORMAT_VERSION
    trial_id: str
    classes: list[str] = Field(min_length=2)
    positive: str | None
    merges: dict[str, list[str]]  # each class, and the data's classes that it was made of
    crop: bool = False  # whether it trained on crops around lesions
    threshold: Annotated[float, Field(gt=0, lt=1)] | None  # None answers with the most probable class
    sensitivity: float | None  # that the threshold was fitted for
    decoding: Decoding
    channels: Literal[1, 3]
    any_grey: bool = True
    any_deep: bool = False
    leaks: list[str]
    trained_on: int
    held_out: Scores
    test: Scores | None  # None unless these very files were scored
    statistics: StatisticsSpec
    versions: dict[str, str]
    members: list[Member] = Field(min_length=1)
    files: dict[InnerFile, Digest]

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.positive not in ([None] if len(self.classes) > 2 else self.classes):
            raise ValueError("the positive class must be one of two")
        if self.threshold is not None and self.positive is None:
            raise ValueError("a threshold needs two classes")
        if self.decoding.black >= self.decoding.white or self.decoding.max_side < 1:
            raise ValueError("its decoding is impossible")
        if not set(self.leaks) <= set(LEAKS):
            raise ValueError("it names an unknown leak")
        return self

    @classmethod
    def read(cls, folder: Path) -> Manifest:
        if (folder / "run.json").is_file():
            raise FarmError(f"{folder} is a run. Make a model of it first: farm export {folder} --out MODEL")
        if not (folder / MANIFEST).is_file():
            problem = f"has no {MANIFEST}" if folder.exists() else "does not exist"
            raise FarmError(f"{folder} {problem}. Give a folder that 'farm export' wrote.")
        saved = read_manifest(folder)
        if not isinstance(saved, dict) or saved.get("format") != FORMAT:
            raise FarmError(f"{folder} is not an exported model. Give a folder that 'farm export' wrote.")
        if saved.get("format_version") != FORMAT_VERSION:
            raise FarmError(
                f"{folder} has format version {saved.get('format_version')}, and this farm reads "
                f"{FORMAT_VERSION}. Upgrade farm."
            )
        try:
            return cls.model_validate(saved)
        except ValidationError as invalid:
            error = invalid.errors()[0]
        place = ".".join(map(str, error["loc"]))
        raise FarmError(
            f"{folder / MANIFEST} is not as farm writes it ({place}{': ' * bool(place)}{error['msg']}). "
            "Export the model again."
        )

    @property
    def positive_index(self) -> int | None:
        return None if self.positive is None else self.classes.index(self.positive)

    @property
    def leak_warning(self) -> str:
        return leak_warning(self.leaks)

    @property
    def rule(self) -> str:
        """How a label follows from the probabilities, as a sentence."""
        if self.threshold is None:
            return "The label is the most probable class."
        return f"The label is {self.positive} where its probability is above {self.threshold:.4g}."
