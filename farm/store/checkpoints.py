"""How far each long, unfinished trial has come. A trial's checkpoint goes once the trial is stored."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from farm.cache import replacing
from farm.store.schema import Row


@dataclass(frozen=True)
class Checkpoint:
    point: dict[str, Any]  # of its space, so that a sampler need not draw it again
    curve: list[Row]
    pooled: np.ndarray  # (samples, classes), filled in for the folds that are done
    training: bytes  # a network's state within a fold, and empty between folds
    on_gpu: bool


@dataclass(frozen=True)
class Checkpoints:
    run: Path

    def write(self, trial_id: str, checkpoint: Checkpoint) -> None:
        arrays = {"pooled": checkpoint.pooled, "training": np.frombuffer(checkpoint.training, np.uint8)}
        facts = {name: json.dumps(getattr(checkpoint, name)) for name in ("point", "curve", "on_gpu")}
        with replacing(self._file(trial_id)) as draft:
            draft.write_bytes(save(arrays, facts))

    def has(self, trial_id: str) -> bool:
        return self._file(trial_id).exists()

    def read(self, trial_id: str) -> Checkpoint:
        with safe_open(self._file(trial_id), "numpy") as file:
            facts = {name: json.loads(text) for name, text in file.metadata().items()}
            return Checkpoint(
                pooled=file.get_tensor("pooled"), training=file.get_tensor("training").tobytes(), **facts
            )

    def points(self) -> dict[str, dict[str, Any]]:
        """By trial id. A damaged checkpoint is dropped, which only costs time."""
        found = {}
        for path in sorted(self._folder.glob("*.safetensors")):
            try:
                with safe_open(path, "numpy") as file:
                    found[path.stem] = json.loads(file.metadata()["point"])
            except SafetensorError:
                path.unlink()
        return found

    def remove(self, trial_id: str) -> None:
        self._file(trial_id).unlink(missing_ok=True)

    def clear(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    @property
    def _folder(self) -> Path:
        return self.run / "checkpoints"

    def _file(self, trial_id: str) -> Path:
        return self._folder / f"{trial_id}.safetensors"
