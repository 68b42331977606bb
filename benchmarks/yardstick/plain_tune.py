"""The yardstick: three sweeps as a competent user writes them on stock Ray Tune.

Features are extracted once per backbone and actors are reused. Everything else is each
library's default. Prints one JSON line.

    python plain_tune.py features BUSI_DIR    4 backbones x 14 classifiers x 5 folds
    python plain_tune.py vanilla IDC_DIR      8 vanilla CNNs, 4 epochs each
    python plain_tune.py finetune BUSI_DIR    MobileNetV2 x 3 optimizers x 2 rates, 3 epochs each

Start it through `benchmarks.side_by_side`, which keeps stock Ray from calling out.
`--samples samples.parquet` takes a run's own folds.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import ray
import timm
import torch
from lightgbm import LGBMClassifier
from PIL import Image
from ray import tune
from sklearn import discriminant_analysis, ensemble, linear_model, naive_bayes, neighbors, svm, tree
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from timm.optim import create_optimizer_v2
from torch import nn
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms
from xgboost import XGBClassifier

BACKBONES = ["mobilenetv2_100.ra_in1k", "inception_v3.tv_in1k", "resnet50.tv_in1k", "vgg16.tv_in1k"]
CLASSIFIERS = {
    "lightgbm": lambda: LGBMClassifier(n_jobs=1, verbose=-1),
    "xgboost": lambda: XGBClassifier(n_jobs=1),
    "logistic": lambda: make_pipeline(StandardScaler(), linear_model.LogisticRegression(max_iter=1000)),
    "gradient_boosting": ensemble.GradientBoostingClassifier,
    "knn": neighbors.KNeighborsClassifier,
    "extra_trees": ensemble.ExtraTreesClassifier,
    "random_forest": ensemble.RandomForestClassifier,
    "adaboost": ensemble.AdaBoostClassifier,
    "svm": lambda: make_pipeline(StandardScaler(), svm.SVC(kernel="linear")),
    "ridge": linear_model.RidgeClassifier,
    "decision_tree": tree.DecisionTreeClassifier,
    "lda": discriminant_analysis.LinearDiscriminantAnalysis,
    "qda": lambda: make_pipeline(PCA(32), discriminant_analysis.QuadraticDiscriminantAnalysis()),
    "naive_bayes": naive_bayes.GaussianNB,
}
SPACES = {
    "features": {"backbone": BACKBONES, "classifier": list(CLASSIFIERS)},
    "vanilla": {"filters1": [32, 64], "kernel1": [3, 5], "filters2": [64, 256]},
    "finetune": {"optimizer": ["momentum", "adam", "nadam"], "lr": [1e-4, 1e-3]},
}


class Images(Dataset):
    def __init__(self, table, transform):
        self.paths, self.labels, self.transform = list(table.file), list(table.y), transform

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, i):
        return self.transform(Image.open(self.paths[i]).convert("RGB")), self.labels[i]


def read_table(job, root, samples):
    """Binary task: benign against malignant for BUSI, class 0 against 1 for IDC."""
    if job == "vanilla":
        rows = [(f, int(f.stem[-1]), f.name.split("_")[0]) for f in sorted(root.rglob("*.png"))]
    else:
        rows = [
            (f, y, f.name)
            for y, name in enumerate(["benign", "malignant"])
            for f in sorted((root / name).glob("*.png"))
            if "_mask" not in f.name
        ]
    table = pd.DataFrame(rows, columns=["file", "y", "group"])
    if samples:
        given = pd.read_parquet(samples)
        folds = {Path(path).name: fold for path, fold in zip(given.path, given.fold, strict=True)}
        table["fold"] = [folds.get(f.name) for f in table.file]
        return table.dropna(subset="fold")
    splitter = StratifiedGroupKFold(5, shuffle=True, random_state=0)
    for fold, (_, held) in enumerate(splitter.split(table, table.y, table.group)):
        table.loc[held, "fold"] = fold
    return table


def to_input(config):
    resize = transforms.Resize(config["input_size"][1:])
    return [resize, transforms.ToTensor(), transforms.Normalize(config["mean"], config["std"])]


def extract(name, table):
    model = timm.create_model(name, pretrained=True, num_classes=0).eval()
    loader = DataLoader(Images(table, transforms.Compose(to_input(model.pretrained_cfg))), 32, num_workers=1)
    with torch.inference_mode():
        return torch.cat([model(x) for x, _ in loader]).numpy()


def fit_classifier(config, features, y, folds):
    x, scores = features[config["backbone"]], np.zeros(len(y))
    for fold in np.unique(folds):
        held = folds == fold
        model = CLASSIFIERS[config["classifier"]]().fit(x[~held], y[~held])
        has_proba = hasattr(model, "predict_proba")
        scores[held] = model.predict_proba(x[held])[:, 1] if has_proba else model.decision_function(x[held])
    tune.report({"auc": roc_auc_score(y, scores)})


def train(model, optimizer, table, augment, prepare, batch, epochs):
    fit, held = table[table.fold != 0], table[table.fold == 0]
    fit_loader = DataLoader(
        Images(fit, transforms.Compose([prepare[0], *augment, *prepare[1:]])), batch, shuffle=True
    )
    held_loader = DataLoader(Images(held, transforms.Compose(prepare)), batch)
    for _ in range(epochs):
        model.train()
        for x, y in fit_loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x), y).backward()
            optimizer.step()
        model.eval()
        with torch.inference_mode():
            scores = torch.cat([model(x).softmax(1)[:, 1] for x, _ in held_loader])
        tune.report({"auc": roc_auc_score(held.y, scores.nan_to_num())})


def train_vanilla(c, table, seed):
    torch.manual_seed(seed)
    side = ((50 - c["kernel1"] + 1) // 4 - 2) // 3
    model = nn.Sequential(
        *(nn.Conv2d(3, c["filters1"], c["kernel1"]), nn.ReLU(), nn.MaxPool2d(4), nn.Dropout(0.3)),
        *(nn.Conv2d(c["filters1"], c["filters2"], 3), nn.ReLU(), nn.MaxPool2d(3), nn.Dropout(0.3)),
        *(nn.Flatten(), nn.Linear(c["filters2"] * side**2, 128), nn.ReLU(), nn.Linear(128, 2)),
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    augment = [transforms.RandomAffine(40, (0.2, 0.2), (0.8, 1.2), 0.2), transforms.RandomHorizontalFlip()]
    train(model, optimizer, table, augment, [transforms.Resize((50, 50)), transforms.ToTensor()], 32, 4)


def train_finetune(c, table, seed):
    torch.manual_seed(seed)
    model = timm.create_model(BACKBONES[0], pretrained=True, num_classes=2)
    optimizer = create_optimizer_v2(model, c["optimizer"], lr=c["lr"])
    augment = [transforms.RandomRotation(15), transforms.RandomHorizontalFlip()]
    train(model, optimizer, table, augment, to_input(model.pretrained_cfg), 16, 3)


def make_trainable(job, table, seed):
    if job == "features":
        features = {name: extract(name, table) for name in BACKBONES}
        return tune.with_parameters(
            fit_classifier, features=features, y=table.y.to_numpy(), folds=table.fold.to_numpy()
        )
    return tune.with_parameters(train_vanilla if job == "vanilla" else train_finetune, table=table, seed=seed)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=list(SPACES))
    parser.add_argument("data", type=Path)
    parser.add_argument("--samples", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    start = time.perf_counter()
    trainable = make_trainable(args.job, read_table(args.job, args.data.resolve(), args.samples), args.seed)
    prepared = time.perf_counter()
    ray.init(address="local", include_dashboard=False, log_to_driver=False)
    with tempfile.TemporaryDirectory() as scratch:
        grid = tune.Tuner(
            trainable,
            param_space={name: tune.grid_search(values) for name, values in SPACES[args.job].items()},
            tune_config=tune.TuneConfig(metric="auc", mode="max", reuse_actors=True),
            run_config=tune.RunConfig(storage_path=scratch, verbose=0),
        ).fit()
    trials = [{**r.config, "auc": r.metrics["auc"]} for r in grid if not r.error]
    summary = {
        "job": args.job,
        "seconds": round(time.perf_counter() - start, 1),
        "seconds_before_tune": round(prepared - start, 1),
        "failed": grid.num_errors,
        "best_auc": max(t["auc"] for t in trials),
        "mean_auc": float(np.mean([t["auc"] for t in trials])),
    }
    print(json.dumps({**summary, "trials": trials}))


if __name__ == "__main__":
    main()
