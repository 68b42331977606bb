"""An exported model, loaded, and its predictions."""

from __future__ import annotations  # or inspect.signature would need the names that only mypy imports

import itertools
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from farm.analysis.threshold import tilted
from farm.data.listing import counted
from farm.data.picture import UnreadableImage
from farm.data.preprocess import Preparation, prepare
from farm.data.threads import in_threads
from farm.inference.manifest import CARD, Manifest
from farm.inference.reading import Levels, Reader
from farm.inference.sources import Item, find_items
from farm.progress import Progress
from farm.spec.loading import PathLike

if TYPE_CHECKING:
    import pandas as pd

    from farm.training.final import Refitted

_PIXELS_AT_ONCE = 64 * 224 * 224


class Warnings(Progress):
    """For a caller that shows no progress. What it should know still reaches it."""

    def note(self, text: str) -> None:
        warnings.warn(text, stacklevel=3)


@dataclass(frozen=True)
class _Prepared:
    pixels: Mapping[Preparation, np.ndarray] = field(default_factory=dict)
    doubts: Sequence[str] = ()
    error: str | None = None


class Model:
    """What `load_model` returns. It has read all that it needs to predict, so the folder may then go."""

    def __init__(self, path: Path, manifest: Manifest, members: Sequence[Refitted]) -> None:
        self.path, self.manifest, self.members = path, manifest, members
        self.weights = [member.weight for member in manifest.members]
        self._preparations = [member.trial.preparation for member in members]
        # Classifiers on one frozen backbone take the same features.
        self._embeddings = [
            trial.id if trial.network else trial.key("classifier", "balance", "augmentation", "seed")
            for trial in (member.trial for member in members)
        ]

    def __repr__(self) -> str:
        return f"Model({str(self.path)!r}, classes={self.classes})"

    @property
    def classes(self) -> list[str]:
        """In the order of the probabilities."""
        return self.manifest.classes

    @property
    def threshold(self) -> float | None:
        """On the positive class's probability. Without one, the label is the most probable class."""
        return self.manifest.threshold

    @property
    def card(self) -> str:
        return (self.path / CARD).read_text(encoding="utf-8")

    def predict(
        self, images: Any, *, levels: Levels | None = None, progress: Progress | None = None
    ) -> pd.DataFrame:
        """A row for each image: `path`, `label`, a `p_<class>` for each class, and `error`.

        An image that cannot be read has only its path and its error.

        Args:
            images: A file, a folder, a Pillow image or an array, or a list of them. An array is grey or
                RGB with the channels last, or a stack of such; it has 8 or 16 bits, or floats from 0 to 1.
            levels: The values of 16-bit images that are black and white, if not as in training.
            progress: Told about slow steps and doubts. Without it, doubts are Python warnings.
        """
        progress = progress or Warnings()
        items = find_items(images, progress)
        probabilities, errors = self.run(items, levels, progress)
        if failed := len(list(filter(None, errors))):
            progress.note(f"Could not predict {counted(failed, 'images')}. The column 'error' says why.")
        return self.table([item.path for item in items], probabilities, errors)

    def run(
        self, items: Sequence[Item], levels: Levels | None, progress: Progress
    ) -> tuple[np.ndarray, list[str | None]]:
        """Probabilities (images, classes), which are NaN for an image that has an error."""
        reader = Reader(self.manifest, levels)

        def prepared(item: Item) -> _Prepared:
            try:
                image, doubts = reader.read(item)
            except UnreadableImage as error:
                return _Prepared(error=str(error))
            return _Prepared(self.prepared(image), doubts)

        probabilities = np.full((len(items), len(self.classes)), np.nan, np.float32)
        errors: list[str | None] = []
        doubts: list[str] = []
        stream = in_threads(prepared, items) if len(items) > 1 else map(prepared, items)
        size = max(8, _PIXELS_AT_ONCE // max(each.size for each in self._preparations) ** 2)
        with progress.stage("Predicting", len(items)) as advance:
            while chunk := list(itertools.islice(stream, size)):
                if read := {len(errors) + n: each.pixels for n, each in enumerate(chunk) if not each.error}:
                    probabilities[list(read)] = self.from_prepared(list(read.values()))
                errors += [each.error for each in chunk]
                doubts += [doubt for each in chunk for doubt in each.doubts]
                advance(len(chunk))
        for row in np.flatnonzero(np.isnan(probabilities).any(1)):
            errors[row] = errors[row] or "the model's output is not a number"
        for note in reader.notes(doubts):
            progress.note(note)
        return probabilities, errors

    def prepared(self, image: np.ndarray) -> dict[Preparation, np.ndarray]:
        """A decoded image, in each of the ways that the members take it."""
        return {each: prepare(image, each, self.manifest.channels) for each in set(self._preparations)}

    def from_prepared(self, images: Sequence[Mapping[Preparation, np.ndarray]]) -> np.ndarray:
        import torch

        features: dict[str, np.ndarray] = {}
        answers = []
        for member, preparation, key in zip(self.members, self._preparations, self._embeddings, strict=True):
            if key not in features:
                pixels = torch.from_numpy(np.stack([image[preparation] for image in images]))
                features[key] = member.features(pixels, np.arange(len(images)))
            answers.append(member.from_features(features[key]))
        return np.average(answers, 0, self.weights).astype(np.float32)

    def scores(self, probabilities: np.ndarray) -> np.ndarray:
        """Their argmax is the answer, under the threshold if there is one."""
        return tilted(probabilities, self.manifest.positive_index, self.threshold)

    def table(
        self, paths: Sequence[str | None], probabilities: np.ndarray, errors: Sequence[str | None]
    ) -> pd.DataFrame:
        import pandas as pd

        answers = self.scores(probabilities).argmax(1)
        columns = {
            "path": paths,
            "label": [None if error else self.classes[n] for n, error in zip(answers, errors, strict=True)],
            **{f"p_{name}": column for name, column in zip(self.classes, probabilities.T, strict=True)},
            "error": errors,
        }
        return pd.DataFrame(columns | ({"leaky": True} if self.manifest.leaks else {}))


ModelLike = Model | PathLike


def load_model(
    path: ModelLike,
    *,
    trust_own_parts: bool = False,
    precision: str | None = None,
    progress: Progress | None = None,
) -> Model:
    """Load a folder that `export` wrote. This needs no Ray, network or run folder.

    Args:
        trust_own_parts: Let a model that names a classifier or a preprocessing step by import path run it.
        precision: `fp32`, `bf16` or `fp16`. By default, the one that the model was scored in.
        progress: Told about slow steps and doubts. Without it, doubts are Python warnings.
    """
    if isinstance(path, Model):
        return path
    folder, progress = Path(path).expanduser(), progress or Warnings()
    manifest = Manifest.read(folder)
    if manifest.leak_warning:
        progress.note(manifest.leak_warning)
    with progress.stage("Loading the model"):
        from farm.inference.loading import load_members

        members = load_members(
            folder, manifest, progress, trust_own_parts=trust_own_parts, precision=precision
        )
    return Model(folder, manifest, members)


def predict(
    model: ModelLike, images: Any, *, levels: Levels | None = None, progress: Progress | None = None
) -> pd.DataFrame:
    """As `Model.predict`, for a loaded model or the folder of one."""
    return load_model(model, progress=progress).predict(images, levels=levels, progress=progress)
