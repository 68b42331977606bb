"""A spec's YAML as plain values, with the place that each came from."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.scalarbool import ScalarBoolean
from ruamel.yaml.scalarint import ScalarInt

from farm.errors import FarmError, Key, SettingError

MAX_BYTES = 256 * 1024
MAX_VALUES = 50_000  # aliases can make a short file endless
MAX_DEPTH = 20
_IN_ORDER = ("steps", "linked", "members")


@dataclass
class Source:
    path: Path
    document: dict[str, Any] = field(default_factory=dict)
    places: dict[Key, str] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> Source:
        if path.stat().st_size > MAX_BYTES:
            raise FarmError(f"{path} is larger than {MAX_BYTES // 1024} kB, the limit for a spec.")
        source = cls(path)
        loaded = _parse(path.read_bytes(), path.name)
        if not isinstance(loaded, dict):
            raise FarmError(f"{path.name}: a spec is a mapping with the keys 'data' and 'searches'.")
        source.document = source._plain(loaded, (), f"{path.name}:1", numbered=True)
        return source

    def override(self, assignment: str) -> None:
        """Apply `dotted.key=value`. The value is YAML, and `null` removes the key."""
        dotted, equals, text = assignment.partition("=")
        place = f"--set {assignment}"
        if not equals or not all(dotted.strip().split(".")):
            raise FarmError(f"{place}: write KEY=VALUE, such as split.test=0.")
        self.assign(dotted.strip(), _parse(text, place, numbered=False), place)

    def assign(self, dotted: str, value: Any, place: str) -> None:
        parent: Any = self.document
        key: Key = ()
        while True:
            if isinstance(parent, dict) and "steps" in parent and not dotted.startswith("steps"):
                parent, key = parent["steps"], (*key, "steps")
            name, rest = _next_key(parent, dotted, place)
            key, dotted = (*key, name), rest
            if not dotted:
                break
            self.places.setdefault(key, place)
            child = parent[name] if isinstance(name, int) else parent.get(name)
            if name not in _IN_ORDER or not isinstance(child, list):
                parent[name] = child = _as_mapping(child, f"{place}: {name}")
            parent = child
        if value is None and isinstance(name, str) and name not in parent:
            raise FarmError(f"{place}: the spec has no {name!r} there to remove.")
        self.places = {at: where for at, where in self.places.items() if at[: len(key)] != key}
        if value is None:
            del parent[name]
        else:
            parent[name] = self._plain(value, key, place, numbered=False)

    @contextmanager
    def locating(self) -> Iterator[None]:
        """Give each `SettingError` its file and line."""
        try:
            yield
        except SettingError as error:
            key = error.key
            while key not in self.places:
                key = key[:-1]
            raise FarmError(f"{self.places[key]}: {error}") from None

    def _plain(self, value: Any, key: Key, place: str, *, numbered: bool) -> Any:
        self.places[key] = place
        if len(key) > MAX_DEPTH or len(self.places) > MAX_VALUES:
            raise FarmError(f"{place}: a spec holds at most {MAX_VALUES:,} values, {MAX_DEPTH} levels deep.")

        def child(name: Any, label: str | int) -> Any:
            position = (value.lc.data or {}).get(name) if numbered else None
            where = f"{self.path.name}:{position[0] + 1}" if position else place
            return self._plain(value[name], (*key, label), where, numbered=numbered)

        if isinstance(value, dict):
            return {str(name): child(name, str(name)) for name in value}
        if isinstance(value, list | tuple):
            return [child(index, index) for index in range(len(value))]
        if value is None or isinstance(value, bool | ScalarBoolean):
            return value if value is None else bool(value)
        # `01` is a name, of a class or a site, and would lose its zero as a number.
        if type(value) is ScalarInt and len(str(value)) < (width := getattr(value, "_width", 0) or 0):
            return str(value).zfill(width)
        return next((kind(value) for kind in (int, float) if isinstance(value, kind)), str(value))


def _next_key(parent: Any, dotted: str, place: str) -> tuple[str | int, str]:
    """The first key of a dotted path, and the rest. A list's entry goes by its name or number from 1."""
    first, _, rest = dotted.partition(".")
    if isinstance(parent, dict):
        # A key may hold dots itself, as a backbone's name does.
        name = max((name for name in parent if f"{dotted}.".startswith(f"{name}.")), key=len, default=first)
        return name, dotted[len(name) + 1 :]
    for index, entry in enumerate(parent if isinstance(parent, list) else ()):
        if first == str(index + 1):
            return index, rest
        if entry == first or (isinstance(entry, dict) and list(entry) == [first]):
            return index, dotted
    raise FarmError(f"{place}: there is no entry {first!r}. Give its name, or its number from 1.")


def _as_mapping(value: Any, place: str) -> dict[str, Any]:
    """Respell options given by name, so that one of them can be given a parameter."""
    if value is None or isinstance(value, dict):
        return value or {}
    options: dict[str, Any] = {}
    for option in value if isinstance(value, list) else [value]:
        if not isinstance(option, str | dict):
            raise FarmError(f"{place} has no keys of its own.")
        options |= {option: {}} if isinstance(option, str) else option
    return options


def _parse(text: bytes | str, name: str, *, numbered: bool = True) -> Any:
    try:
        return YAML().load(text)
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        line = f":{mark.line + 1}" if mark and numbered else ""
        problem = str(error.problem).split(" with value")[0]
        if "'\\t'" in problem:
            problem = "it is indented with a tab; use spaces"
        elif "escape" in f"{problem}{error.context}":
            problem = "a backslash within double quotes is an escape; use single quotes"
        raise FarmError(f"{name}{line}: not valid YAML: {problem}.") from None
    except YAMLError as error:
        raise FarmError(f"{name}: not UTF-8 text ({str(error).splitlines()[0]}). Save it as UTF-8.") from None
    except (ValueError, TypeError) as error:
        raise FarmError(f"{name}: not valid YAML: {error}.") from None
    except RecursionError:
        raise FarmError(f"{name}: a spec is at most {MAX_DEPTH} levels deep.") from None
