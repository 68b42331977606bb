"""From a file, or the name of a bundled spec, to a validated `Spec`."""

import difflib
import io
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError, field_validator
from ruamel.yaml import YAML

from farm.errors import FarmError, SettingError, unknown
from farm.spec.data import DataSpec, SplitSpec
from farm.spec.ensembles import EnsembleSpec, StatisticsSpec, check_ensembles
from farm.spec.leaks import AUGMENT_FIRST, STOP_ON_SCORED
from farm.spec.metrics import METRICS
from farm.spec.search import SchedulerSpec, Search, SearchSpec, resolve_search
from farm.spec.section import Duration, Section
from farm.spec.source import Source
from farm.spec.space import extremes

Overrides = Iterable[str] | Mapping[str, Any]
PathLike = str | os.PathLike[str]


class SpecFile(Section):
    name: str | None = None
    data: DataSpec = Field(default_factory=dict, validate_default=True)
    split: SplitSpec = Field(default_factory=SplitSpec)
    metric: str = "auc"
    seed: int = Field(0, ge=0, lt=2**31)
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    budget: Duration | None = None
    searches: dict[str, SearchSpec] = Field(min_length=1)
    ensembles: dict[str, EnsembleSpec] = Field(default_factory=dict)
    statistics: StatisticsSpec = Field(default_factory=StatisticsSpec)

    @field_validator("metric")
    @classmethod
    def _known_metric(cls, name: str) -> str:
        if name.lower() not in METRICS:
            raise ValueError(unknown("metric", name, METRICS))
        return name.lower()

    @field_validator("name")
    @classmethod
    def _folder_name(cls, name: str | None) -> str | None:
        if name is not None and (not name.strip(". ") or {"/", "\\", "\0"} & set(name)):
            raise ValueError(f"{name!r} cannot name a run's folder. Leave out slashes.")
        return name


@dataclass(frozen=True)
class Spec:
    name: str
    data: DataSpec
    split: SplitSpec
    metric: str
    seed: int
    precision: str
    budget: float | None  # seconds
    searches: tuple[Search, ...]
    ensembles: Mapping[str, EnsembleSpec]
    statistics: StatisticsSpec
    source: Source

    def to_yaml(self) -> str:
        """The spec with overrides applied and paths made absolute. It runs again as it stands."""
        document = {
            "name": self.name,
            "data": self.data.model_dump(mode="json", exclude_defaults=True),
            "split": self.split.model_dump(mode="json", exclude_defaults=True),
            "metric": self.metric,
            "seed": self.seed,
            "precision": self.precision,
            "searches": {search.name: self._settled(search) for search in self.searches},
        }
        document |= {
            name: self.source.document[name]
            for name in ("budget", "ensembles", "statistics")
            if name in self.source.document
        }
        text = io.StringIO()
        YAML().dump(document, text)
        return text.getvalue()

    def _settled(self, search: Search) -> dict[str, Any]:
        asha = search.asha and {"asha": {"grace": search.asha.grace, "reduction": search.asha.reduction}}
        given = self.source.document["searches"][search.name]
        settings = {
            "model": search.model,
            "sampler": search.sampler,
            "trials": search.trials,
            "epochs": search.epochs,
            "scheduler": asha or "none",
            **{name: given.get(name) for name in ("gpu", "cuda_graph", "time_limit", "defaults", "space")},
        }
        return {name: value for name, value in settings.items() if value is not None}


def bundled_specs() -> dict[str, Path]:
    package = Path(__file__).parents[1]
    # A wheel carries the folder inside the package; a checkout has it alongside.
    folder = next(filter(Path.is_dir, [package / "search_spaces", package.parent / "search_spaces"]))
    return {
        file.relative_to(folder).with_suffix("").as_posix(): file for file in sorted(folder.rglob("*.yaml"))
    }


def find_spec(given: PathLike) -> Path:
    path = Path(given).expanduser()
    if path.is_file():
        return path.absolute()
    bundled = bundled_specs()
    if str(given) in bundled:
        return bundled[str(given)]
    nearby = [str(file) for file in path.parent.glob("*.y*ml")]
    raise FarmError(unknown("spec", str(given), [*nearby, *bundled]))


def read_spec(
    spec: PathLike, data: PathLike | None = None, overrides: Overrides = (), budget: str | None = None
) -> tuple[SpecFile, Source]:
    """All of a spec but the inside of its spaces."""
    source = Source.read(find_spec(spec))
    # A section with nothing under it takes its defaults.
    source.document = {name: value for name, value in source.document.items() if value is not None}
    if isinstance(source.document.get("data"), str):
        source.document["data"] = {"path": source.document["data"]}
    if isinstance(overrides, Mapping):
        for dotted, value in overrides.items():
            source.assign(dotted, value, f"overrides[{dotted!r}]")
    else:
        for assignment in [overrides] if isinstance(overrides, str) else overrides:
            source.override(assignment)
    if budget is not None:
        source.assign("budget", budget, "--budget")
    if data is not None:
        source.assign("data.path", str(Path(data).expanduser().absolute()), "--data")
    folder, section = source.path.parent, source.document.get("data")
    if isinstance(section, dict) and isinstance(section.get("path"), str | int):
        section["path"] = str((folder / Path(str(section["path"])).expanduser()).resolve())
    with source.locating():
        return _validate(source.document, folder), source


def load_spec(
    spec: PathLike, data: PathLike | None = None, overrides: Overrides = (), budget: str | None = None
) -> Spec:
    file, source = read_spec(spec, data, overrides, budget)
    with source.locating():
        searches = [
            resolve_search(*named, file.split.folds, source.path.parent, timed=bool(file.budget))
            for named in file.searches.items()
        ]
        _check_leaks(file.split.leaks, searches)
        check_ensembles(file.ensembles, searches, file.split.folds)
    name = file.name or source.path.stem
    return Spec(
        name,
        file.data,
        file.split,
        file.metric,
        file.seed,
        file.precision,
        file.budget,
        tuple(searches),
        file.ensembles,
        file.statistics,
        source,
    )


def _check_leaks(leaks: Iterable[str], searches: list[Search]) -> None:
    for leak, path in ((AUGMENT_FIRST, "augmentation"), (STOP_ON_SCORED, "patience")):
        if leak in leaks and all(
            value == "none" for each in searches for value, _ in extremes(each.space, path)
        ):
            raise SettingError(("split", "leaks"), f"{leak} has no effect, as no search has any {path}.")


def _validate(document: dict[str, Any], folder: Path) -> SpecFile:
    try:
        return SpecFile.model_validate(document, context={"folder": folder})
    except ValidationError as invalid:
        error = invalid.errors()[0]
    # pydantic adds the name of a union's member to the location.
    key = tuple(part for part in error["loc"] if "[" not in str(part) and part != SchedulerSpec.__name__)
    cause = error.get("ctx", {}).get("error")
    if cause and isinstance(cause.args[0], SettingError):
        raise SettingError((*key, *cause.args[0].key), cause.args[0].problem)
    if cause:
        raise SettingError(key, str(cause))
    if error["type"] == "missing":
        searches = document["searches"] if len(key) == 3 and key[0] == "searches" else ()
        near = difflib.get_close_matches(str(key[1]), set(searches) - {key[1]}, n=1) if searches else []
        raise SettingError(
            key[:-1], f"needs {key[-1]!r}." + "".join(f" Did you mean {name!r}?" for name in near)
        )
    if error["type"] == "too_short":
        raise SettingError(key, "is empty. Give at least one.")
    if error["type"] in ("model_type", "dict_type"):
        raise SettingError(key, f"expected a mapping of settings, not {error['input']!r}.")
    raise SettingError(key, f"{error['msg'].removeprefix('Input ')}, not {error['input']!r}.")
