"""From a point of a search's space to the trial that it stands for."""

from dataclasses import dataclass

from farm.search.backbones import Backbones
from farm.spec.search import Search
from farm.spec.space import Config, chosen
from farm.training.trial import Trial


@dataclass(frozen=True)
class Resolver:
    """What all the trials of a sweep have in common."""

    data: str
    split: str
    seed: int
    precision: str
    backbones: Backbones

    def trial(self, search: Search, point: Config) -> Trial:
        name, own = chosen(point, "backbone")
        backbone = self.backbones.describe(name, point["image_size"])
        return Trial(
            data=self.data,
            split=self.split,
            model=search.model,
            config=point | {"image_size": backbone.size},
            epochs=search.epochs,
            backbone=backbone,
            weights=self.backbones.weights(name, str(own["weights"])),
            seed=self.seed,
            precision=self.precision,
        )
