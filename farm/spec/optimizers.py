"""The table of optimizers."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from farm.spec.parts import Parameter, Part


@dataclass(frozen=True)
class Optimizer(Part):
    fixed: Mapping[str, object] = field(default_factory=dict)
    weight_decay: float = 0.0  # without any, AdamW is Adam


_ADAM = {
    "beta1": Parameter(0.9, "Decay of the mean gradient", float, high=1, below=True),
    "beta2": Parameter(0.999, "Decay of the mean squared gradient", float, high=1, below=True),
    "eps": Parameter(1e-8, "Added to the denominator", float, above=True),
}

OPTIMIZERS = {
    "sgd": Optimizer("Plain stochastic gradient descent", "torch.optim:SGD", fixed={"fused": True}),
    "sgdm": Optimizer(
        "SGD with classical momentum",
        "torch.optim:SGD",
        {
            "momentum": Parameter(0.9, "Momentum", float, above=True, high=1, below=True),
            "nesterov": Parameter(False, "Use Nesterov's momentum", bool),
        },
        fixed={"fused": True},
    ),
    "adam": Optimizer("Adam", "torch.optim:Adam", _ADAM, fixed={"fused": True}),
    "adamw": Optimizer(
        "Adam with decoupled weight decay",
        "torch.optim:AdamW",
        _ADAM,
        fixed={"fused": True},
        weight_decay=0.01,
    ),
    "nadam": Optimizer("Adam with Nesterov's momentum", "torch.optim:NAdam", _ADAM, fixed={"foreach": True}),
}


def find_optimizer(name: str) -> Optimizer:
    return OPTIMIZERS.get(name) or Optimizer("your own", name)
