"""From a point of a search's space, or a stored row, to the trial that it stands for."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from farm.errors import FarmError
from farm.search.backbones import Backbones
from farm.spec.models import AUTO, PRETRAINED, RANDOM
from farm.spec.optimizers import find_optimizer
from farm.spec.parts import is_import_path, source_digest
from farm.spec.search import Search
from farm.spec.space import Config, chosen
from farm.store.schema import Row
from farm.training.trial import OwnCode, Trial, code_digest

PLUGGABLE = ("classifier", "optimizer", "preprocess")


def stored_point(row: Row) -> Config:
    return json.loads(row["config"]) | {"seed": row["seed"]}


def weights_file(config: Config) -> str | None:
    """The user's own weights file, if the configuration has one."""
    file = config.get(f"backbone.{config.get('backbone')}.weights", PRETRAINED)
    return None if file in (PRETRAINED, RANDOM) else str(file)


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

    def stored(self, row: Row, files: Mapping[str, str]) -> Trial:
        """The trial of a row of `trials`. `files` says by digest where weights files were last seen."""
        point = stored_point(row)
        if own := weights_file(point):
            point[f"backbone.{point['backbone']}.weights"] = file = files.get(row["weights"], own)
            if not Path(file).is_file():
                raise FarmError(
                    f"Trial {row['trial_id']} needs {file}. Restore it, or give its new place in a sweep."
                )
        trial = replace(self._trial(row["model"], row["epochs"], point), precision=row["dtype"])
        if trial.id != row["trial_id"]:
            raise FarmError(
                f"Trial {row['trial_id']} cannot be trained again, because its backbone has changed. "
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
        if config.get("weight_decay") == AUTO:
            config["weight_decay"] = find_optimizer(str(config["optimizer"])).weight_decay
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
            own_code=self._own_code(config),
        )

    def code(self, config: Config) -> str:
        """What `Trial.code` is for this configuration today."""
        return code_digest(self._own_code(config))

    def _own_code(self, config: Config) -> OwnCode:
        parts = ((axis, part) for axis in PLUGGABLE for part in str(config.get(axis)).split("+"))
        own = [(axis, part) for axis, part in parts if is_import_path(part)]
        self._sources.update({part: source_digest(part) for _, part in own if part not in self._sources})
        return tuple((axis, self._sources[part]) for axis, part in own)
