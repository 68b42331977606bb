"""The studies' specs, each through a tiny budget on generated images."""

import numpy as np
import pytest
from ruamel.yaml import YAML

from farm.spec.loading import bundled_specs
from tests.making import Bench, draw_images

TINY = {"backbone": {"test_resnet": {"weights": "random"}}, "image_size": 32}


def shrunk(name, images):
    spec = YAML(typ="safe").load(bundled_specs()[name])
    spec |= {"data": {"path": str(images)}, "split": {"folds": 2, "test": 0}, "ensembles": {}}
    for search in spec["searches"].values():
        space = search["space"] = search["space"] | ({} if search["model"] == "vanilla" else TINY)
        search["scheduler"] = "none"
        if "qda" in space.get("classifier", ()):
            space["classifier"]["qda"] = {"pca": 2, "scale": True}  # random weights give features of low rank
        for holder in [search, *space.get("phases", {}).get("steps", [])]:
            if "epochs" in holder:
                holder["epochs"] = 2
    return spec


@pytest.mark.parametrize("name", [name for name in bundled_specs() if name.startswith("papers/")])
def test_a_studys_recipe_runs(name, tmp_path):
    images = draw_images(tmp_path / "images", per_class=80)
    YAML().dump(shrunk(name, images), tmp_path / "spec.yaml")
    bench = Bench(tmp_path / "spec.yaml")
    for search in bench.spec.searches:
        for trial in bench.trials_of(search, most=search.trials and 2):
            labels, probabilities = bench.pooled(trial)
            assert len(labels) == len(bench.task.scored)
            np.testing.assert_allclose(probabilities.sum(1), 1, atol=1e-5)
