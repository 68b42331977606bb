"""Facts about backbones, and their weights files.

Importing timm takes seconds, so the facts are cached and most commands never do it.
"""

import json
import os
from dataclasses import asdict, dataclass, replace
from functools import cache as memoize
from importlib.metadata import version
from pathlib import Path
from typing import Any

from farm.cache import Cache, digest, file_digest
from farm.errors import FarmError, unknown

WEIGHTS_FOLDER = "FARM_WEIGHTS"  # the variable that names a folder of published weights, by backbone
_WEIGHTS_SUFFIXES = (".safetensors", ".pt", ".pth", ".bin", ".npz")
_FACTS_VERSION = 2


@dataclass(frozen=True)
class Backbone:
    """A timm model at one input size."""

    name: str  # with its weights tag
    size: int
    mean: tuple[float, ...]
    std: tuple[float, ...]
    stages: int
    fixed_size: bool  # the size is built into the model, as in a ViT
    hub_id: str | None
    hub_file: str | None
    native: bool = True  # it was trained at this size

    @classmethod
    def from_json(cls, facts: dict[str, Any]) -> Backbone:
        return replace(cls(**facts), mean=tuple(facts["mean"]), std=tuple(facts["std"]))

    @property
    def architecture(self) -> str:
        return self.name.split(".")[0]


@dataclass(frozen=True)
class Weights:
    path: Path
    digest: str

    @classmethod
    def of(cls, path: Path) -> Weights:
        return cls(path, file_digest(path))


def describe(name: str, size: int | None, cache: Cache) -> Backbone:
    """Look up a backbone at a size, or at its own. Raises `FarmError` if there is no such thing."""
    entry = f"backbones/{digest(_FACTS_VERSION, _timm_version(), name, size)}.json"
    if path := cache.find(entry):
        return Backbone.from_json(json.loads(path.read_bytes()))
    backbone = _inspect(name, size)
    with cache.writing(entry) as draft:
        draft.write_text(json.dumps(asdict(backbone)))
    return backbone


def pretrained_weights(backbone: Backbone) -> Path:
    """The published weights. The hub is contacted only if they are not on this machine yet."""
    if folder := os.environ.get(WEIGHTS_FOLDER):
        for suffix in _WEIGHTS_SUFFIXES:
            if (file := Path(folder, backbone.name + suffix).absolute()).is_file():
                return file
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError

    cure = f"Give a file instead: backbone: {{{backbone.name}: {{weights: FILE}}}}."
    if not backbone.hub_id:
        raise FarmError(f"timm has no weights for {backbone.name} on the Hugging Face Hub. {cure}")
    repository, _, revision = backbone.hub_id.partition("@")
    listed = backbone.hub_file or "pytorch_model.bin"
    safe = listed.replace("pytorch_model.bin", "model.safetensors").replace(".bin", ".safetensors")
    for name in (safe, listed):
        if isinstance(path := try_to_load_from_cache(repository, name, revision=revision or None), str):
            return Path(path)
    problem: Exception | None = None
    for name in dict.fromkeys((safe, listed)):
        try:
            return Path(hf_hub_download(repository, name, revision=revision or None))
        except Exception as error:  # the hub's client lets its transport's errors through
            problem = problem or error
            if not isinstance(error, EntryNotFoundError):
                break
    reason = str(problem).strip().splitlines()[0].split(". ")[0]
    raise FarmError(f"cannot download the weights of {backbone.name} from huggingface.co ({reason}). {cure}")


def random_weights(backbone: Backbone, seed: int, cache: Cache) -> Path:
    """The architecture's own initialisation, as a file, so that it is used and saved like any weights."""
    entry = f"backbones/{digest('random', _timm_version(), backbone.name, backbone.size, seed)}.safetensors"
    if not cache.find(entry):
        import timm
        import torch

        with torch.random.fork_rng([]):
            torch.manual_seed(seed)
            size = backbone.size if backbone.fixed_size else None
            _save(timm.create_model(backbone.name, num_classes=0, img_size=size).state_dict(), entry, cache)
    return cache.root / entry


def as_safetensors(weights: Weights, cache: Cache) -> Path:
    """The weights in a file that holds no pickle."""
    if weights.path.suffix == ".safetensors":
        return weights.path
    entry = f"backbones/{weights.digest}.safetensors"
    if not cache.find(entry):
        import timm

        _save(timm.models.load_state_dict(str(weights.path)), entry, cache)
    return cache.root / entry


def _save(state: dict[str, Any], entry: str, cache: Cache) -> None:
    from safetensors.torch import save_file

    with cache.writing(entry) as draft:
        save_file({name: tensor.contiguous().clone() for name, tensor in state.items()}, draft)


@memoize
def _timm_version() -> str:
    return version("timm")


def _inspect(name: str, size: int | None) -> Backbone:
    import timm
    import torch

    from farm.models.backbones import build_blank, module_stages

    if Path(name).suffix in _WEIGHTS_SUFFIXES:
        raise FarmError(f"a weights file needs its architecture, such as {{resnet50: {{weights: {name}}}}}.")
    try:
        settings = timm.models.get_pretrained_cfg(name) if timm.is_model(name) else None
    except RuntimeError:  # an unknown tag
        settings = None
    if settings is None:
        names = timm.list_models(include_tags=True) if "." in name else timm.list_models()
        raise FarmError(unknown("backbone", name, names))
    native = settings.input_size[-1]
    name = f"{settings.architecture}.{settings.tag}" if settings.tag else name
    try:
        model = build_blank(name, size if settings.fixed_input_size else None)
        if size not in (None, native):
            with torch.inference_mode():
                model.eval()(torch.zeros(1, 3, size, size))
    except (RuntimeError, AssertionError, ValueError) as error:
        reason = str(error).splitlines()[0].rstrip(".")
        raise FarmError(
            f"{name} cannot take {size} px images ({reason}). It was trained at {native}."
        ) from None
    return Backbone(
        name=name,
        size=size or native,
        mean=tuple(settings.mean),
        std=tuple(settings.std),
        stages=max(module_stages(model).values()) + 1,
        fixed_size=settings.fixed_input_size,
        hub_id=settings.hf_hub_id,
        hub_file=settings.hf_hub_filename,
        native=size in (None, native),
    )
