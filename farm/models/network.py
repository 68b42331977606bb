"""What every trainable network offers to the training loop."""

import torch
from torch import nn


class Network(nn.Module):
    """Subclasses give `embed`, and call `add_output` last."""

    def embed(self, images: torch.Tensor) -> torch.Tensor:
        """(images, 3, size, size) to (images, features): what the output layer sees."""
        raise NotImplementedError

    def freeze(self, unfreeze: int | str) -> list[nn.Module]:
        """Let only the head and the top `unfreeze` stages learn. Returns the modules that do not."""
        return []

    def add_output(self, features: int, classes: int, output: str) -> None:
        self.classes = classes
        self.output = nn.Linear(features, 1 if output == "sigmoid" else classes)
        self.parameter_count = count_parameters(self)  # before folding removes some

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.classify(self.embed(images))

    def classify(self, features: torch.Tensor) -> torch.Tensor:
        """Logits, of shape (images, classes)."""
        # Half-precision logits would tie many images, which blurs the AUC.
        with torch.autocast(features.device.type, enabled=False):
            logits = self.output(features.float())
        # The softmax of (0, x) is the sigmoid of x, and its cross-entropy is the binary one.
        return logits if logits.shape[1] > 1 else nn.functional.pad(logits, (1, 0))


def count_parameters(model: nn.Module) -> int:
    return sum(parameter.numel() for parameter in model.parameters())
