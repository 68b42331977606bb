"""The final models of a run, under `models/<trial_id>/`, and what they said on the sealed test.

`model.json` lists the members and their weights; a plain trial is a model of one member. Each member
has a folder, and `backbones/` holds each pretrained backbone once.
"""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from farm.cache import replacing
from farm.errors import FarmError
from farm.store.folder import RunFolder
from farm.store.schema import FORMAT_VERSION, TEST_PREDICTIONS, predictions_table
from farm.store.writer import write_json, write_parquet

MANIFEST = "model.json"


def model_path(folder: RunFolder, trial_id: str) -> Path:
    return folder.path / "models" / trial_id


def has_model(folder: RunFolder, trial_id: str) -> bool:
    return (model_path(folder, trial_id) / MANIFEST).exists()


def backbone_path(model: Path, digest: str) -> Path:
    return model / "backbones" / f"{digest}.safetensors"


def write_model(
    path: Path,
    manifest: dict[str, Any],
    members: Mapping[str, Mapping[str, bytes]],
    backbones: Mapping[str, Path],
) -> None:
    """The manifest is written last, and a folder without one is no model."""
    shutil.rmtree(path, ignore_errors=True)
    for member, files in members.items():
        for name, content in files.items():
            with replacing(path / member / name) as draft:
                draft.write_bytes(content)
    for digest, source in backbones.items():
        with replacing(backbone_path(path, digest)) as draft:
            shutil.copyfile(source, draft)
    write_json(path / MANIFEST, {"format_version": FORMAT_VERSION, **manifest})


def read_manifest(model: Path) -> dict[str, Any]:
    try:
        return json.loads((model / MANIFEST).read_bytes())
    except ValueError as error:
        raise FarmError(f"{model / MANIFEST} is damaged ({error}). Restore it from a copy.") from None


def read_member(model: Path, member: str) -> dict[str, bytes]:
    return {
        file.name: file.read_bytes() for file in (model / member).iterdir() if not file.name.startswith(".")
    }


def looks_taken(folder: RunFolder) -> int:
    return max(folder.table("test_predictions")["look"].unique().to_pylist(), default=0)


def look_at(folder: RunFolder, trial_id: str) -> int | None:
    """The first look that scored the saved files of this row. Earlier ones saw files that are now gone."""
    if not has_model(folder, trial_id):
        return None
    before = read_manifest(model_path(folder, trial_id)).get("looks_before", 0)
    looks = folder.table("test_predictions", ["look", "trial_id"]).to_pydict()
    pairs = zip(looks["look"], looks["trial_id"], strict=True)
    return min((look for look, scored in pairs if scored == trial_id and look > before), default=None)


def add_look(folder: RunFolder, trial_id: str, sample_ids: np.ndarray, probabilities: np.ndarray) -> int:
    """Record one scoring of the sealed test, and return its number."""
    look = looks_taken(folder) + 1
    table = predictions_table(trial_id, sample_ids, probabilities).append_column(
        "look", pa.repeat(look, len(sample_ids))
    )
    tables = [folder.table("test_predictions"), table]
    write_parquet(
        folder.path / "test_predictions.parquet",
        pa.concat_tables(each.cast(TEST_PREDICTIONS) for each in tables),
    )
    return look
