"""What the head is asked to run, with every file that this needs."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from farm.cache import Cache, digest, file_digest
from farm.cluster.modules import own_modules
from farm.data.listing import walk
from farm.data.sources import locate
from farm.data.split import assign_folds
from farm.progress import Progress
from farm.search.opening import check_run
from farm.search.status import SweepProgress
from farm.search.sweep import prepare
from farm.spec.loading import Spec
from farm.spec.models import PRETRAINED, RANDOM
from farm.spec.space import extremes
from farm.store.folder import RunFolder


@dataclass(frozen=True)
class Order:
    """Its paths are absolute, and those of the user's machine."""

    spec: str  # YAML
    data: str | None  # the folder, or file, that the layout is given
    data_files: list[str]
    named: list[str]  # the other files that the spec or the run names
    published: dict[str, str]  # pretrained weights, by backbone
    code: dict[str, str]  # as `OwnModules.files`
    notes: list[str]  # said here already

    @property
    def files(self) -> list[str]:
        wanted = {*self.data_files, *self.named, *self.published.values(), *self.code.values()}
        return sorted({os.path.normpath(file) for file in wanted})


def request_digest(spec: Spec, retry_failed: bool) -> str:
    """Equal for two commands that ask for the same sweep."""
    own = sorted({*own_modules(spec).files.values(), *_weights_files(spec)})
    return digest(spec.to_yaml(), retry_failed, [file_digest(Path(file)) for file in own])


def make_order(spec: Spec, out: Path, progress: SweepProgress) -> Order:
    """Refuses whatever a sweep on this machine would refuse before its first trial."""
    cache, data, named = Cache.default(), spec.data, sorted(_weights_files(spec))
    with spec.source.locating():
        dataset, backbones = prepare(spec, out, cache, progress)
        if (out / "run.json").exists():
            check_run(folder := RunFolder(out), spec.split, dataset)
            # A winner from an earlier spec is refitted from the weights that it had.
            named += filter(os.path.isfile, folder.facts.get("weights_files", {}).values())
        else:
            assign_folds(dataset, spec.split)
    root = None if data.layout == "phantoms" else locate(data, cache, Progress())
    if root and data.table:
        named.append(str(root / data.table))
    if root and data.kaggle:  # the head may have no way to Kaggle
        spec = replace(spec, data=data.model_copy(update={"path": root}))
    return Order(
        spec=spec.to_yaml(),
        data=str(root) if root else None,
        data_files=list(_data_files(root, out.resolve())) if root else [],
        named=named,
        published={name: str(path.absolute()) for name, path in backbones.published().items()},
        code=own_modules(spec).files,
        notes=list(dataset.notes),
    )


def _weights_files(spec: Spec) -> set[str]:
    given = {file for search in spec.searches for file, _ in extremes(search.space, "backbone.*.weights")}
    return given - {PRETRAINED, RANDOM}


def _data_files(root: Path, out: Path) -> Iterator[str]:
    """All that a layout can see. A table's own folder serves as the data, and may hold the run."""
    for file in [root] if root.is_file() else (root / path for path in walk(root)):
        if file.is_file() and os.access(file, os.R_OK) and not str(file).startswith(f"{out}/"):
            yield str(file)
