"""From a point of a search's space, or a stored row, to the trial that it stands for."""

import json
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path

from farm.cache import file_digest
from farm.errors import FarmError
from farm.search.backbones import Backbones
from farm.spec.parts import is_import_path
from farm.spec.search import Search
from farm.spec.space import Config, chosen
from farm.store.schema import Row
from farm.training.trial import Trial

PLUGGABLE = ("classifier", "optimizer", "preprocess")


def stored_point(row: Row) -> Config:
    return json.loads(row["config"]) | {"seed": row["seed"]}


@dataclass(frozen=True)
class Resolver:
    """What all the trials of a sweep have in common."""

    data: str
    split: str
    seed: int
    precision: str
    backbones: Backbones
    _sources: dict[str, str] = field(default_factory=dict)

    def trial(self, search: Search, point: Config) -> Trial:
        return self._trial(search.model, search.epochs, point)

    def stored(self, row: Row) -> Trial:
        """The trial of a row of `trials`, whichever spec it came from."""
        trial = replace(self._trial(row["model"], row["epochs"], stored_point(row)), precision=row["dtype"])
        if trial.id != row["trial_id"]:
            cause = "its weights" if trial.weights_digest != row["weights"] else "its code"
            raise FarmError(
                f"Trial {row['trial_id']} cannot be trained again, because {cause} changed after it ran. "
                "Start another run with --out."
            )
        return trial

    def _trial(self, model: str, epochs: int | None, point: Config) -> Trial:
        config = dict(point)
        seed = own if isinstance(own := config.pop("seed"), int) else self.seed
        backbone = weights = None
        if "backbone" in config:
            name, parameters = chosen(config, "backbone")
            backbone = self.backbones.describe(name, config["image_size"])
            weights = self.backbones.weights(backbone, str(parameters["weights"]), seed)
            config["image_size"] = backbone.size
        parts = ((axis, part) for axis in PLUGGABLE for part in str(config.get(axis)).split("+"))
        return Trial(
            data=self.data,
            split=self.split,
            model=model,
            config=config,
            epochs=None if "phases" in config else epochs,
            backbone=backbone,
            weights=weights,
            seed=seed,
            precision=self.precision,
            own_code=tuple((axis, self._source(part)) for axis, part in parts if is_import_path(part)),
        )

    def _source(self, import_path: str) -> str:
        """A digest of the module that holds a user's own part, so that editing it makes new trials."""
        module = import_path.split(":")[0]
        if module not in self._sources:
            try:
                found = find_spec(module)
            except ImportError:
                found = None
            if found is None:
                raise FarmError(f"cannot import {module!r}. Install it, or add its folder to PYTHONPATH.")
            self._sources[module] = (
                file_digest(Path(found.origin)) if found.has_location and found.origin else ""
            )
        return self._sources[module]
