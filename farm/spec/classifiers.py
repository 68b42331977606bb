"""The table of classifiers. Defaults suit a few hundred images and thousands of features."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from farm.spec.parts import Parameter, Part

SOFTMAX = "softmax"


@dataclass(frozen=True)
class Classifier(Part):
    scale: bool = False  # the default of its `scale` parameter
    fixed: Mapping[str, object] = field(default_factory=dict)
    shrinking: Mapping[str, object] = field(default_factory=dict)  # what `shrinkage` needs beside it


def _count(default: int | str, help: str, *words: str, low: int = 1) -> Parameter:
    return Parameter(default, help, int, low=low, words=words)


def _positive(default: float, help: str) -> Parameter:
    return Parameter(default, help, float, above=True)


def _share(default: float | str, help: str, *words: str) -> Parameter:
    return Parameter(default, help, float, above=True, high=1, words=words)


def _columns(default: float | str) -> Parameter:
    return _share(default, "Share of the features tried at each split", "sqrt", "log2")


def _boosting(trees: int, rate: float) -> dict[str, Parameter]:
    return {
        "n_estimators": _count(trees, "Boosting rounds"),
        "learning_rate": _positive(rate, "Weight of each round"),
    }


def _binned() -> dict[str, Parameter]:
    return {
        "colsample_bytree": _share(0.1, "Share of the features that a tree sees"),
        "subsample": _share(0.8, "Share of the images that a tree sees"),
        "reg_lambda": Parameter(1.0, "L2 penalty on leaves", float),
        "reg_alpha": Parameter(0.0, "L1 penalty on leaves", float),
        "max_bin": _count(15, "Bins for each feature", low=2),
    }


_PCA = _count("none", "Principal components to keep first", "none")
_C = "Inverse of the penalty's strength"
_SHRINKAGE = Parameter("auto", "Pull of the covariance towards a sphere", float, high=1, words=("auto",))
_TREE = {
    "max_depth": _count("none", "Depth of a tree", "none"),
    "min_samples_leaf": _count(1, "Fewest images in a leaf"),
    "criterion": Parameter("gini", "Measure of impurity", words=("gini", "entropy")),
}
_FOREST = {"n_estimators": _count(100, "Trees"), "max_features": _columns("sqrt"), **_TREE}

# Cheap and strong rows come first. A grid follows this order, so ASHA has a high bar before the
# costly rows arrive.
_ROWS = {
    "logistic": Classifier(
        "Logistic regression",
        "farm.models.classifiers:logistic",
        {"C": _positive(0.01, _C), "max_iter": _count(1000, "Most iterations")},
        scale=True,
    ),
    "lda": Classifier(
        "Linear discriminant analysis",
        "sklearn.discriminant_analysis:LinearDiscriminantAnalysis",
        {"shrinkage": _SHRINKAGE, "pca": replace(_PCA, default=128)},
        scale=True,
        shrinking={"solver": "lsqr"},
    ),
    "ridge": Classifier(
        "Ridge classifier, calibrated",
        "sklearn.linear_model:RidgeClassifier",
        {"alpha": _positive(1000.0, "Strength of the penalty")},
        scale=True,
    ),
    "svm": Classifier(
        "Support vector machine, calibrated",
        "farm.models.classifiers:MarginSvm",
        {
            "C": _positive(0.001, _C),
            "kernel": Parameter("linear", "Kernel; rbf wants C near 1 or above", words=("linear", "rbf")),
        },
        scale=True,
        fixed={"decision_function_shape": "ovo"},
    ),
    "knn": Classifier(
        "Nearest neighbours",
        "sklearn.neighbors:KNeighborsClassifier",
        {
            "n_neighbors": _count(11, "Neighbours that vote"),
            "weights": Parameter("distance", "Weight of a vote", words=("uniform", "distance")),
            "metric": Parameter("cosine", "Distance", words=("cosine", "euclidean", "manhattan")),
        },
        scale=True,
    ),
    "naive_bayes": Classifier(
        "Gaussian naive Bayes",
        "sklearn.naive_bayes:GaussianNB",
        {
            "var_smoothing": _positive(0.01, "Share of the largest variance added to all"),
            "pca": replace(_PCA, default=32),
        },
        scale=True,
    ),
    "qda": Classifier(
        "Quadratic discriminant analysis",
        "sklearn.discriminant_analysis:QuadraticDiscriminantAnalysis",
        {"shrinkage": replace(_SHRINKAGE, default=0.1), "pca": replace(_PCA, default=32)},
        scale=True,
        shrinking={"solver": "eigen"},
    ),
    "decision_tree": Classifier(
        "One decision tree",
        "sklearn.tree:DecisionTreeClassifier",
        _TREE
        | {
            "max_features": _columns(0.3),
            "min_samples_leaf": replace(_TREE["min_samples_leaf"], default=10),
        },
    ),
    "extra_trees": Classifier("Extremely randomised trees", "sklearn.ensemble:ExtraTreesClassifier", _FOREST),
    "lightgbm": Classifier(
        "LightGBM",
        "lightgbm:LGBMClassifier",
        {
            **_boosting(150, 0.1),
            "num_leaves": _count(7, "Leaves of a tree", low=2),
            "min_child_samples": _count(10, "Fewest images in a leaf"),
            **_binned(),
        },
        fixed={"verbose": -1, "subsample_freq": 1, "force_col_wise": True, "deterministic": True},
    ),
    "xgboost": Classifier(
        "XGBoost",
        "xgboost:XGBClassifier",
        {
            **_boosting(150, 0.1),
            "max_depth": _count(3, "Depth of a tree"),
            "min_child_weight": Parameter(1.0, "Least weight in a leaf", float),
            **_binned(),
        },
    ),
    "random_forest": Classifier("Random forest", "sklearn.ensemble:RandomForestClassifier", _FOREST),
    "gradient_boosting": Classifier(
        "Gradient boosting",
        "sklearn.ensemble:GradientBoostingClassifier",
        {
            **_boosting(150, 0.1),
            "max_depth": _count(3, "Depth of a tree"),
            "max_features": _columns("sqrt"),
            "subsample": _share(0.8, "Share of the images that a tree sees"),
        },
    ),
    "adaboost": Classifier(
        "AdaBoost",
        "farm.models.classifiers:adaboost",
        {
            **_boosting(150, 0.5),
            "max_depth": _count(1, "Depth of a tree"),
            "max_features": _columns("sqrt"),
        },
    ),
}


def _with_front(row: Classifier) -> Classifier:
    front = {"scale": Parameter(row.scale, "Standardise the features first", bool), "pca": _PCA}
    return replace(row, parameters={**front, **row.parameters})


CLASSIFIERS = {name: _with_front(row) for name, row in _ROWS.items()}
NETWORK_CLASSIFIERS = {SOFTMAX: Classifier("The network's own head"), **CLASSIFIERS}
