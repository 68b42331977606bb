"""One sweep on phantoms with every kind of row, and the models exported from it."""

import json
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pytest

import farm
from farm.cli import main
from farm.data.layouts.phantoms import write_phantoms
from farm.progress import Progress
from farm.search.runtime import ray_session
from tests.making import save_weights, write_spec

ROWS = {
    "logistic": "search = 'frozen' AND classifier = 'logistic'",
    "lightgbm": "search = 'frozen' AND classifier = 'lightgbm'",
    "knn": "search = 'frozen' AND classifier = 'knn'",
    "transformer": "search = 'transformer'",
    "own": "search = 'own'",
    "cbam": "search = 'tuned'",
    "tuned_lda": "search = 'inner'",
    "vanilla": "search = 'vanilla'",
    "ensemble": "search = 'blend'",
}


@dataclass(frozen=True)
class Home:
    run: farm.Run
    data: Path
    rows: dict[str, str]  # the id of each kind of row
    models: Path  # an export of each kind, and `untested` and `everything`

    def files(self, sealed):
        samples = self.run.samples
        return [self.data / path for path in samples.path[samples.fold.isna() == sealed]]


@pytest.fixture(scope="session")
def home(tmp_path_factory, weights, request):
    folder = tmp_path_factory.mktemp("home")
    write_phantoms(folder / "images", 120)
    tiny = {"backbone": {"test_resnet": {"weights": str(weights)}}, "image_size": 48}
    tokens = {"test_vit": {"weights": str(save_weights("test_vit", folder / "vit.safetensors"))}}
    classifiers = {"logistic": {"pca": 16}, "lightgbm": {"n_estimators": 20}, "knn": {}, "naive_bayes": {}}
    own = {"classifier": "tests.own_parts:Constant", "preprocess": "tests.own_parts:invert"}
    inner = {"attention": {"cbam": {"stage": 2}}, "classifier": "lda", "test_views": "flips"}
    tuned = {
        "image_size": 128,
        "attention": "cbam",
        "lr": 3e-3,
        "schedule": "cosine",
        "augmentation": "mirror",
    }
    spaces = {
        "frozen": ("features", None, tiny | {"classifier": classifiers, "preprocess": "median"}),
        "transformer": ("features", None, {"backbone": tokens, "image_size": 64}),
        "own": ("features", None, tiny | own),
        "tuned": ("finetune", 8, tiny | tuned),
        "inner": ("finetune", 1, tiny | inner),
        "vanilla": ("vanilla", 2, {"output": "sigmoid"}),
    }
    searches = {
        name: {"model": model, "epochs": epochs, "scheduler": "none", "space": space}
        for name, (model, epochs, space) in spaces.items()
    }
    members = [{"classifier": ["lightgbm", "knn"]}, {"search": ["inner", "vanilla"]}]
    classes = {"lesion": ["benign", "malignant"], "normal": ["normal"]}
    spec = write_spec(
        folder,
        searches,
        {"path": "images", "classes": classes, "positive": "lesion"},
        split={"folds": 1, "validation": 0.3, "test": 0.2},
        ensembles={"blend": {"method": "mean", "members": members}},
    )
    models = folder / "exported"
    with (
        mock.patch.dict(os.environ, PYTHONPATH=str(request.config.rootpath)),
        ray_session(folder / "ray.log"),
    ):
        run = farm.sweep(spec, out=folder / "run", quiet=True)
        rows = {
            kind: run.query(f"SELECT trial_id FROM leaderboard WHERE {where}").trial_id.item()
            for kind, where in (ROWS | {"untested": "classifier = 'naive_bayes'"}).items()
        }
        farm.test(run.path, [rows[kind] for kind in ROWS], quiet=True)
        for kind, row in rows.items():
            farm.export(run, models / kind, trial=row, signatures=kind == "logistic", progress=Progress())
        farm.export(run, models / "everything", trial=rows["knn"], all_data=True, progress=Progress())
    return Home(run, folder / "images", rows, models.rename(tmp_path_factory.mktemp("moved") / "models"))


@pytest.fixture
def altered(home, tmp_path):
    """A copy of an exported model, with changes to its manifest."""

    def altered(kind, change=None, **settings):
        folder = shutil.copytree(home.models / kind, tmp_path / "altered")
        manifest = json.loads((folder / "model.json").read_text()) | settings
        if change:
            change(manifest)
        (folder / "model.json").write_text(json.dumps(manifest))
        return folder

    return altered


@pytest.fixture
def command(capsys, monkeypatch):
    """Run farm's command line in this process. Gives the exit status, stdout and stderr."""

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["farm", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        code = stop.value.code
        return (1, out, err + code) if isinstance(code, str) else (code, out, err)

    return command
