"""The kinds of model, and what can be searched in each."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from farm.spec.augmentations import AUGMENTATIONS, NONE, VIEW_AUGMENTATIONS
from farm.spec.classifiers import CLASSIFIERS, NETWORK_CLASSIFIERS, SOFTMAX
from farm.spec.optimizers import OPTIMIZERS
from farm.spec.parts import Parameter, Part
from farm.spec.preprocessing import STEPS
from farm.spec.vanilla import SHAPE

NATIVE = "native"
PRETRAINED, RANDOM = "pretrained", "random"
SPEC, AUTO = "spec", "auto"


@dataclass(frozen=True)
class Axis:
    """A choice among the rows of a table."""

    default: str | None
    help: str
    table: Mapping[str, Part]
    other: Part | None = None  # the row for any name that is not in the table
    pluggable: bool = False  # takes an import path


@dataclass(frozen=True)
class Chain:
    """Rows of a table, applied in order."""

    help: str
    table: Mapping[str, Part]


@dataclass(frozen=True)
class Phases:
    help: str
    parameters: Mapping[str, Parameter]


Setting = Parameter | Axis | Chain | Phases


@dataclass(frozen=True)
class Model:
    help: str
    # A grid changes the first setting slowest. Classifiers go first, so trials that run side by side
    # prepare different features, and those that follow find them ready.
    settings: Mapping[str, Setting] = field(repr=False)
    network: bool


BACKBONE = Part(
    "Any timm model",
    parameters={"weights": Parameter(PRETRAINED, f"A safetensors or PyTorch weights file, or {RANDOM}", str)},
)

_STAGE = {
    "stage": Parameter("last", "The stage that it follows, from 1 at the input", int, low=1, words=("last",))
}
ATTENTIONS = {
    NONE: Part("No attention"),
    "cbam": Part("Channel attention, then spatial attention", parameters=_STAGE),
    "se": Part("Squeeze and excitation", parameters=_STAGE),
}

PHASE = {
    "epochs": Parameter(None, "Epochs of this phase", int, low=1, high=10_000),
    "lr": Parameter(1e-3, "Learning rate", float, above=True),
    "unfreeze": Parameter(
        "all", "What trains: the head, the top N stages too, or all", int, low=1, words=("head", "all")
    ),
}

_SCALINGS = ("unit", "symmetric", "image", "none")
_SCALING_HELP = "0 to 1, -1 to 1, by each image's own mean and deviation, or 0 to 255"
_COMMON: dict[str, Setting] = {
    "seed": Parameter(
        SPEC, "In place of the spec's seed; a list repeats each trial", int, high=2**31 - 1, words=(SPEC,)
    ),
    "balance": Parameter(
        NONE, "Even out the classes in training", words=(NONE, "weights", "sampling", "augment")
    ),
    "augmentation": Axis(NONE, "Drawn anew for each image in each epoch", AUGMENTATIONS),
    "test_views": Parameter(
        NONE,
        "Average an image's features with those of its mirror image, or of all its flips",
        words=(NONE, "mirror", "flips"),
    ),
    "normalize": Parameter(
        "backbone", f"As the backbone was trained, {_SCALING_HELP}", words=("backbone", *_SCALINGS)
    ),
    "preprocess": Chain("Steps applied to every image before resizing", STEPS),
    "image_size": Parameter(NATIVE, "Side of the square input", int, low=8, high=4096, words=(NATIVE,)),
}
_BACKBONE = {"backbone": Axis(None, "A timm model, with its weights tag", {}, other=BACKBONE)}
_TRAINING: dict[str, Setting] = {
    "classifier": Axis(
        SOFTMAX, "The network's own head, or one fitted on its features", NETWORK_CLASSIFIERS, pluggable=True
    ),
    "optimizer": Axis("adam", "The optimizer", OPTIMIZERS, pluggable=True),
    "lr": PHASE["lr"],
    "weight_decay": Parameter(
        AUTO, "Spares biases and normalisation; auto is 0.01 for adamw, else 0", float, words=(AUTO,)
    ),
    "schedule": Parameter(
        "constant", "The rate within each phase", words=("constant", "cosine", "onecycle", "step")
    ),
    "batch_size": Parameter(16, "Images in a batch", int, low=2),
    "patience": Parameter(
        NONE, "Stop after this many epochs without a better loss", int, low=1, words=(NONE,)
    ),
    "output": Parameter(SOFTMAX, "A unit for each class, or one for two classes", words=(SOFTMAX, "sigmoid")),
}

MODELS = {
    "features": Model(
        "A frozen backbone, then a classifier",
        {
            "classifier": Axis("logistic", "Fitted on the backbone's features", CLASSIFIERS, pluggable=True),
            **_COMMON,
            "augmentation": Axis(NONE, "Adds views of the training images", VIEW_AUGMENTATIONS),
            "layer": Parameter(
                "pre_logits",
                "What the backbone's own classifier saw, or the mean of its last feature map",
                words=("pre_logits", "last_conv"),
            ),
            **_BACKBONE,
        },
        network=False,
    ),
    "finetune": Model(
        "A backbone with a new head, trained by gradient descent",
        {
            **_TRAINING,
            "unfreeze": PHASE["unfreeze"],
            "phases": Phases("In place of epochs, lr and unfreeze: several of each, in order", PHASE),
            "attention": Axis(NONE, "A gate on a feature map", ATTENTIONS),
            "head": Parameter(
                "pool", "Average the last feature map, or flatten it", words=("pool", "flatten")
            ),
            "dense": Parameter([], "Widths of dense ReLU layers in the head", int, low=1, many=True),
            "dropout": Parameter(
                0.0, "Dropout after each dense layer, or else before the output", float, high=1, below=True
            ),
            **_COMMON,
            **_BACKBONE,
        },
        network=True,
    ),
    "vanilla": Model(
        "Two convolutions and a dense layer, trained from scratch",
        {
            **_TRAINING,
            "batch_size": Parameter(32, "Images in a batch", int, low=2),
            **SHAPE,
            **_COMMON,
            "normalize": Parameter("unit", _SCALING_HELP, words=_SCALINGS),
            "image_size": Parameter(50, "Side of the square input", int, low=8, high=4096),
        },
        network=True,
    ),
}
