"""Finding the source files of a user's own parts, for other machines to import."""

import ast
import contextlib
import inspect
import site
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from farm.data.listing import walk
from farm.errors import FarmError
from farm.search.candidates import PLUGGABLE
from farm.spec.loading import Spec
from farm.spec.parts import Part, is_import_path
from farm.spec.space import extremes


@dataclass(frozen=True)
class OwnModules:
    files: dict[str, str]  # from where each goes in a folder on `sys.path` to where it lies here
    installed: list[str]  # the packages that parts are named from, which are not sent


def own_modules(spec: Spec) -> OwnModules:
    """The modules that the spec names, and those that they import in turn, unless they are installed."""
    named = {name for path in _import_paths(spec) for name in _homes(path)}
    files: dict[str, str] = {}
    waiting, seen = sorted(named), {"farm", "__main__"}
    while waiting:
        if (name := waiting.pop()) not in seen:
            seen.add(name)
            for place, file in _sources(name):
                files.setdefault(place, str(file))
                waiting += _imports(file)
    return OwnModules(files, [name for name in sorted(named) if not any(_sources(name))])


def _import_paths(spec: Spec) -> set[str]:
    chosen = (
        name for search in spec.searches for axis in PLUGGABLE for name, _ in extremes(search.space, axis)
    )
    return {part for name in (spec.data.layout, *chosen) for part in name.split("+") if is_import_path(part)}


def _homes(import_path: str) -> set[str]:
    """The top-level modules that name a part and that define it."""
    names = {import_path.split(":")[0]}
    with contextlib.suppress(ImportError, AttributeError, ValueError):  # reading the data reports a layout's
        names.add(getattr(inspect.getmodule(Part("", import_path).load()), "__name__", "farm"))
    if "__main__" in names:
        raise FarmError(f"{import_path} is defined in the running script. Move it to a module of its own.")
    return {name.split(".")[0] for name in names} - {"farm"}


def _sources(name: str) -> Iterator[tuple[str, Path]]:
    try:
        found = find_spec(name)
    except ValueError:  # a module that some program made up
        return
    if found and found.submodule_search_locations:
        for folder in map(Path, found.submodule_search_locations):
            if folder.is_dir() and not _installed(folder):
                sources = (path for path in walk(folder) if path.endswith(".py"))
                yield from ((f"{name}/{path}", folder.absolute() / path) for path in sources)
    elif found and found.origin and found.origin.endswith(".py") and not _installed(Path(found.origin)):
        yield f"{name}.py", Path(found.origin).absolute()


def _installed(path: Path) -> bool:
    libraries = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    libraries += [entry for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))]
    return any(path.resolve().is_relative_to(Path(folder).resolve()) for folder in libraries)


def _imports(file: Path) -> Iterator[str]:
    """The top-level modules that a file imports, be it inside a function."""
    try:
        nodes = ast.walk(ast.parse(file.read_bytes()))
    except SyntaxError, ValueError:  # then nothing imports this file either
        return
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.split(".")[0]
