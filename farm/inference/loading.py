"""From an exported folder to members that are ready to run. No code in the folder is run."""

from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open

from farm.cache import file_digest
from farm.data.listing import some
from farm.errors import FarmError, unknown
from farm.inference.manifest import Manifest, Member
from farm.models.catalog import Weights
from farm.progress import Progress
from farm.spec.parts import source_digest
from farm.store.models import backbone_path
from farm.training.device import DTYPES, describe_hardware
from farm.training.final import Refitted
from farm.training.trial import Trial

# These decide how saved files are read back. A change of their minor version is worth a line.
_READERS = ("scikit-learn", "timm")


def load_members(
    folder: Path, manifest: Manifest, progress: Progress, *, trust_own_parts: bool, precision: str | None
) -> list[Refitted]:
    if precision is not None and precision not in DTYPES:
        raise FarmError(unknown("precision", precision, DTYPES))
    _check_own_parts(folder, manifest, progress, trusted=trust_own_parts)
    digests = _check_files(folder, manifest, progress)
    _compare_machines(manifest, precision, progress)
    members = {}
    # In this order, members that have one frozen backbone share it in memory.
    for member in sorted(manifest.members, key=lambda each: (each.weights or "", str(each.backbone))):
        try:
            # Building draws random numbers, which would disturb the caller's own seed.
            with torch.random.fork_rng([]):
                members[member.trial_id] = _load(folder, manifest, member, digests, precision)
        except FarmError:
            raise
        except Exception as error:  # each file format has errors of its own
            reason = " ".join(str(error).split())[:200]
            raise FarmError(
                f"Cannot load member {member.trial_id} of {folder} ({type(error).__name__}: {reason}). "
                "Copy or export the model again, or install the versions that its card lists."
            ) from error
    return [members[member.trial_id] for member in manifest.members]


def _check_own_parts(folder: Path, manifest: Manifest, progress: Progress, *, trusted: bool) -> None:
    named = sorted({part for member in manifest.members for part in member.own_parts})
    if named and not trusted:
        raise FarmError(
            f"{folder} needs {some(named, 10)}, which is not part of farm, and using the model would run "
            "that code. If you trust whoever made it, pass --trust-own-parts, or trust_own_parts=True to "
            "load_model."
        )
    for member in manifest.members:
        for part, axis in member.own_parts.items():
            if (axis, source_digest(part)) not in member.own_code:
                progress.note(f"The source of {part} has changed since training, so predictions may differ.")


def _check_files(folder: Path, manifest: Manifest, progress: Progress) -> dict[str, str]:
    """Return the digest that each file has now."""
    digests = {}
    for name in manifest.files:
        if not (folder / name).resolve().is_relative_to(folder.resolve()):
            raise FarmError(f"{folder / name} is a link that leads out of the model. Copy it with cp -rL.")
        if not (folder / name).is_file():
            raise FarmError(f"{folder / name} is missing. Copy the whole folder, or export the model again.")
        digests[name] = file_digest(folder / name)
    if changed := [name for name in digests if digests[name] != manifest.files[name]]:
        progress.note(f"Changed since the export: {some(changed)}. The card's scores are not of this model.")
    return digests


def _compare_machines(manifest: Manifest, precision: str | None, progress: Progress) -> None:
    for package in _READERS:
        then, now = manifest.versions.get(package), version(package)
        if then and then.split(".")[:2] != now.split(".")[:2]:
            progress.note(f"The model was made with {package} {then}, and this is {now}. It may differ.")
    native = describe_hardware().precision
    fast = {"fp32", native, "fp16" if torch.cuda.is_available() else native}
    if not precision and (slow := {member.precision for member in manifest.members} - fast):
        progress.note(
            f"The model runs in {min(slow)}, as it was scored, which this processor only imitates. "
            "--precision fp32 is faster here, but shifts the probabilities."
        )


def _load(
    folder: Path, manifest: Manifest, member: Member, digests: dict[str, str], precision: str | None
) -> Refitted:
    trial = Trial.from_json(member.model_dump(), backbone_path(folder.absolute(), member.weights or ""))
    weights = None
    if trial.weights:
        path = trial.weights.path
        weights = Weights(path, digests[path.relative_to(folder.absolute()).as_posix()])
        with safe_open(path, "pt") as file:
            if not file.keys():  # timm would download weights in their place
                raise ValueError(f"{path.name} holds no weights")
    files = {
        Path(name).name: (folder / name).read_bytes()
        for name in digests
        if name.startswith(f"{member.trial_id}/")
    }
    loaded = Refitted(
        replace(trial, weights=weights, precision=precision or trial.precision),
        files,
        len(manifest.classes),
        weights.path if weights else None,
        trust_own_parts="classifier" in member.own_parts.values(),
    )
    # One pass shows that the files fit together, and spares the first real image the warm-up.
    blank = torch.zeros((1, trial.size, trial.size, manifest.channels), dtype=torch.uint8)
    if loaded.from_pixels(blank, np.arange(1)).shape != (1, len(manifest.classes)):
        raise ValueError("it has another number of classes")
    _ = loaded.trial.preparation.functions
    return loaded
