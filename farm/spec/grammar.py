"""From the YAML under `space` to a `Space`."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from farm.errors import FarmError, Key, SettingError, unknown
from farm.spec.augmentations import NONE, TRANSFORMS
from farm.spec.models import (
    AUTO,
    BACKBONE,
    MODELS,
    NATIVE,
    PRETRAINED,
    RANDOM,
    SPEC,
    Axis,
    Chain,
    Phases,
    Setting,
)
from farm.spec.parts import Parameter, Part, is_import_path, source_digest
from farm.spec.space import Choice, Fixed, Product, Range, Space, leaves

LINKED = "linked"
MAX_CHAINS = 1000
_RANGE_KEYS = ("low", "high", "log")


def parse_space(
    model: str, given: Mapping[str, Any], key: Key, folder: Path, defaults: str = "farm"
) -> Space:
    """Validate a space and fill in its defaults. Weights files in `given` are made absolute."""
    parser = _Parser(folder, defaults)
    shared = {name: value for name, value in given.items() if name != LINKED}
    if LINKED not in given:
        return parser.model(model, shared, dict.fromkeys(shared, key), key)
    entries = given[LINKED]
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise SettingError(
            (*key, LINKED), "takes a list of mappings, such as [{lr: 0.1, optimizer: sgd}, {lr: 0.001}]."
        )
    if idle := [name for name in shared if entries and all(name in entry for entry in entries)]:
        raise SettingError((*key, idle[0]), f"has no effect, as every entry of '{LINKED}' replaces it.")
    options = [
        parser.model(
            model,
            shared | entry,
            dict.fromkeys(shared, key) | dict.fromkeys(entry, (*key, LINKED, index)),
            key,
        )
        for index, entry in enumerate(entries)
    ]
    return parser.choice(LINKED, options, (*key, LINKED))


@dataclass
class _Parser:
    folder: Path
    defaults: str
    serial: Iterator[int] = field(default_factory=itertools.count)

    def model(self, model: str, given: dict[str, Any], homes: dict[str, Key], key: Key) -> Space:
        """`homes` says which mapping of the spec each given parameter is in."""
        settings = dict(MODELS[model].settings)
        for name in given:
            if name in ("epochs", "trials", "sampler", "scheduler", "defaults"):
                raise SettingError((*homes[name], name), "belongs beside 'space', not inside it.")
            if name not in settings:
                users = " or ".join(other for other, row in MODELS.items() if name in row.settings)
                idle = f"has no effect with model: {model}. Remove it, or use model: {users}."
                problem = idle if users else unknown("parameter", name, [*settings, LINKED])
                raise SettingError((*homes[name], name), problem)
        phases = settings.get("phases")
        if isinstance(phases, Phases):
            for name in phases.parameters if "phases" in given else ["phases"]:
                if name in given:
                    raise SettingError(
                        (*homes[name], name), "has no effect beside 'phases'. Set it in each phase."
                    )
                settings.pop(name, None)
        parts = (
            self.settings(
                {name: setting}, {name: given[name]} if name in given else {}, "", homes.get(name, key)
            )
            for name, setting in settings.items()
        )
        return Product(tuple(factor for part in parts for factor in part.factors))

    def name(self, path: str) -> str:
        """A sampler needs its own name for each decision, and a path can occur under several options."""
        return f"{path}#{next(self.serial)}"

    def choice(self, path: str, options: list[Space], key: Key) -> Space:
        if not options:
            raise SettingError(key, "is empty. Give at least one option.")
        seen = set()
        for option in options:
            content = repr([_content(leaf) for leaf in leaves(option)])
            if content in seen:
                what = "the same settings" if path == LINKED else repr(_content(next(leaves(option)))[1])
                raise SettingError(key, f"lists {what} twice.")
            seen.add(content)
        return options[0] if len(options) == 1 else Choice(self.name(path), tuple(options))

    def one_or_many(self, parse: Callable[[Any, Key], Space], given: Any, path: str, key: Key) -> Space:
        if not isinstance(given, list):
            return parse(given, key)
        return self.choice(path, [parse(option, (*key, index)) for index, option in enumerate(given)], key)

    def settings(self, settings: Mapping[str, Setting], given: Any, prefix: str, key: Key) -> Product:
        if not isinstance(given, dict):
            example = f", such as {{{next(iter(settings))}: ...}}" if settings else ""
            raise SettingError(key, f"expected a mapping of parameters{example}, not {given!r}.")
        for name in given:
            if name not in settings:
                problem = unknown("parameter", name, settings) if settings else "this takes no parameters."
                raise SettingError((*key, name), problem)
        factors = []
        for name, setting in settings.items():
            if name not in given and isinstance(setting, Axis | Parameter) and setting.default is None:
                raise SettingError(key, f"needs {name!r}.")
            factors.append(self.setting(setting, given.get(name, ...), f"{prefix}{name}", (*key, name)))
        return Product(tuple(factors))

    def setting(self, setting: Setting, given: Any, path: str, key: Key) -> Space:
        match setting:
            case Parameter():
                given = {"value": setting.default} if given is ... else given
                return self.one_or_many(lambda one, at: self.value(setting, one, path, at), given, path, key)
            case Axis():
                return self.axis(setting, setting.default if given is ... else given, path, key)
            case Chain():
                given = NONE if given is ... else given
                return self.one_or_many(lambda one, at: self.chain(setting, one, path, at), given, path, key)
            case Phases():
                return self.one_or_many(lambda one, at: self.phases(setting, one, path, at), given, path, key)

    def value(self, parameter: Parameter | None, given: Any, path: str, key: Key) -> Space:
        """One value or range. Without a `parameter` it belongs to a user's own part, and anything goes."""
        if isinstance(given, list):
            raise SettingError(key, f"a list is a choice. For the list itself write {{value: {given}}}.")
        if isinstance(given, dict) and list(given) != ["value"]:
            return self.range(parameter, given, path, key)
        given = given["value"] if isinstance(given, dict) else given
        value = _checked(parameter, given, key)
        loose = value in (NATIVE, SPEC, AUTO) or parameter is BACKBONE.parameters["weights"]
        return Fixed(path, value, key, loose)

    def range(self, parameter: Parameter | None, given: dict[str, Any], path: str, key: Key) -> Range:
        for name in given:
            if name not in _RANGE_KEYS:
                raise SettingError((*key, name), unknown("key", name, [*_RANGE_KEYS, "value"]))
        if parameter and (parameter.kind not in (int, float) or parameter.many or parameter.odd):
            raise SettingError(key, f"cannot be a range. List its options, each {parameter.rule}.")
        low, high = (
            _checked(parameter, given[end], (*key, end)) if end in given else None for end in ("low", "high")
        )
        log = _checked(Parameter(False, "", bool), given.get("log", False), (*key, "log"))
        if not (isinstance(low, int | float) and isinstance(high, int | float) and low < high):
            raise SettingError(key, "a range needs two numbers, 'low' below 'high'.")
        if log and low <= 0:
            raise SettingError(key, f"a log range must start above 0, not at {low}.")
        whole = isinstance(low, int) and isinstance(high, int)
        return Range(path, self.name(path), key, low, high, log, whole)

    def axis(self, axis: Axis, given: Any, path: str, key: Key) -> Space:
        order = {name: position for position, name in enumerate(axis.table)} if path == "classifier" else {}
        named = sorted(_named(given, key), key=lambda option: order.get(option[0], len(order)))
        options: list[Space] = [
            Product((Fixed(path, name, at), self.part(axis, name, parameters, path, at)))
            for name, parameters, at in named
        ]
        return self.choice(path, options, key)

    def part(self, axis: Axis, name: str, given: Any, path: str, key: Key) -> Space:
        """The parameters of one option."""
        if axis.pluggable and is_import_path(name):
            return self.own_part(name, given, f"{path}.{name}", key)
        part = axis.table.get(name, axis.other)
        if part is None:
            raise SettingError(key, unknown(path if path != "preprocess" else "step", name, axis.table))
        if part is BACKBONE and isinstance(given, dict) and "weights" in given:
            given["weights"] = self.weights(given["weights"], (*key, "weights"))
        space = self.settings(part.parameters, given, f"{path}.{name}.", key)
        if path == "classifier" and self.defaults == "library":
            named = zip(part.parameters, space.factors, strict=True)
            space = Product(tuple(factor for parameter, factor in named if parameter in given))
        if path == "augmentation" and name != NONE and not any(map(_transforms, leaves(space))):
            raise SettingError(
                key, f"{name} changes nothing as it stands. Set one of: {', '.join(part.parameters)}."
            )
        return space

    def own_part(self, name: str, given: Any, path: str, key: Key) -> Space:
        try:
            source_digest(name)
        except FarmError as error:
            raise SettingError(key, str(error)) from None
        if not isinstance(given, dict):
            raise SettingError(key, f"expected a mapping of parameters, not {given!r}.")

        for shared in ("lr", "weight_decay") if path.startswith("optimizer.") else ():
            if shared in given:
                raise SettingError((*key, shared), "has no effect here. Set it beside 'optimizer'.")

        def parse(inner: str) -> Space:
            full = f"{path}.{inner}"
            return self.one_or_many(
                lambda one, at: self.value(None, one, full, at), given[inner], full, (*key, inner)
            )

        return Product(tuple(map(parse, given)))

    def weights(self, given: Any, key: Key) -> Any:
        if isinstance(given, list):
            return [self.weights(one, (*key, index)) for index, one in enumerate(given)]
        if given in (PRETRAINED, RANDOM):
            return given
        file = (self.folder / Path(str(given)).expanduser()).resolve()
        if not file.is_file():
            raise SettingError(key, f"no such file: {file}")
        return str(file)

    def chain(self, chain: Chain, given: Any, path: str, key: Key) -> Space:
        if isinstance(given, dict) and "steps" in given:
            places = [list(_named(step, at)) for step, at in _steps(given, key)]
        else:
            places = [list(_named(given, key))]
        axis = Axis(None, "", {NONE: Part(""), **chain.table}, pluggable=True)
        options: list[Space] = []
        for steps in itertools.product(*places):
            names = [name for name, _, _ in steps if name != NONE]
            if len(set(names)) < len(names):
                raise SettingError(key, f"{' then '.join(names)} repeats a step. Use each once.")
            if len(options) == MAX_CHAINS:
                raise SettingError(key, f"spells more than {MAX_CHAINS:,} chains.")
            parts = (self.part(axis, name, parameters, path, at) for name, parameters, at in steps)
            options.append(Product((Fixed(path, "+".join(names) or NONE, key), *parts)))
        return self.choice(path, options, key)

    def phases(self, phases: Phases, given: Any, path: str, key: Key) -> Space:
        if not isinstance(given, dict) or "steps" not in given:
            raise SettingError(
                key, "phases come in order, and a list is a choice. Write {steps: [first, second]}."
            )
        parsed = [
            self.settings(phases.parameters, phase, f"{path}.{number}.", at)
            for number, (phase, at) in enumerate(_steps(given, key), 1)
        ]
        return Product((Fixed(path, len(parsed), key), *parsed))


def _named(given: Any, key: Key) -> Iterator[tuple[str, Any, Key]]:
    """Options as (name, parameters, key), from a name, a mapping, or a list of either."""
    if isinstance(given, list):
        for index, option in enumerate(given):
            if isinstance(option, list):
                raise SettingError((*key, index), "a list is a choice, and cannot hold another list.")
            yield from _named(option, (*key, index))
    elif isinstance(given, dict):
        for name, parameters in given.items():
            yield name, {} if parameters is None else parameters, (*key, name)
    else:
        yield NONE if given is None else str(given), {}, key


def _steps(given: dict[str, Any], key: Key) -> list[tuple[Any, Key]]:
    if len(given) > 1 or not isinstance(given["steps"], list) or not given["steps"]:
        raise SettingError((*key, "steps"), "write {steps: [first, second]}, with nothing beside it.")
    return [(step, (*key, "steps", index)) for index, step in enumerate(given["steps"])]


def _checked(parameter: Parameter | None, given: Any, key: Key) -> Any:
    try:
        return parameter.check(given) if parameter else given
    except ValueError as error:
        raise SettingError(key, str(error)) from None


def _content(leaf: Fixed | Range) -> tuple[str, object]:
    return leaf.path, leaf.value if isinstance(leaf, Fixed) else (leaf.low, leaf.high, leaf.log)


def _transforms(leaf: Fixed | Range) -> bool:
    return leaf.path.rsplit(".", 1)[1] in TRANSFORMS and (isinstance(leaf, Range) or bool(leaf.value))
