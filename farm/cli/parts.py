"""`farm parts`: what a space can hold, from the tables that also validate it."""

from collections.abc import Iterator, Mapping
from typing import Annotated

import typer

from farm.cli.formats import Format, as_text, print_rows
from farm.errors import FarmError, unknown
from farm.spec.models import MODELS, Axis, Chain, Phases, Setting
from farm.spec.parts import Parameter, Part

Listing = tuple[list[str], list[list[str]]]

TABLES: dict[str, Mapping[str, Part]] = {
    name: setting.table
    for model in reversed(MODELS.values())
    for name, setting in model.settings.items()
    if isinstance(setting, Axis | Chain) and setting.table
}
TOPICS = [*MODELS, *TABLES]


def parts(
    topic: Annotated[
        str | None, typer.Argument(metavar="[TOPIC]", help=f"One of: {', '.join(TOPICS)}.")
    ] = None,
    option: Annotated[str | None, typer.Argument(metavar="[OPTION]", help="Such as lightgbm.")] = None,
    format: Format = Format.table,
) -> None:
    """List what a search space can hold, with defaults."""
    print_rows(*listing(topic, option), format)


def listing(topic: str | None, option: str | None = None) -> Listing:
    if topic is None:
        models = [[name, model.help] for name, model in MODELS.items()]
        return ["topic", "holds"], [*models, *([name, ", ".join(table)] for name, table in TABLES.items())]
    if topic not in TOPICS:
        raise FarmError(unknown("topic", topic, TOPICS))
    if topic in TABLES and option is None:
        rows = [[name, part.help, ", ".join(_defaults(part))] for name, part in TABLES[topic].items()]
        return [topic, "what it is", "defaults"], rows
    if option is not None and option not in TABLES.get(topic, {}):
        raise FarmError(unknown("option", option, TABLES.get(topic, {})))
    settings = TABLES[topic][option].parameters if option else MODELS[topic].settings
    return ["parameter", "default", "takes", "meaning"], [_row(*named) for named in settings.items()]


def _defaults(part: Part) -> Iterator[str]:
    for name, parameter in part.parameters.items():
        if parameter.default not in (0, "none"):
            yield f"{name}={as_text(parameter.default)}"


def _row(name: str, setting: Setting) -> list[str]:
    match setting:
        case Parameter():
            default, takes = as_text(setting.default), setting.rule
        case Axis():
            default, takes = setting.default or "", ", ".join(setting.table) or "a name"
        case Chain():
            default, takes = "none", f"{', '.join(setting.table)}, or {{steps: [...]}}"
        case Phases():
            default, takes = "", f"{{steps: [...]}}, each with {', '.join(setting.parameters)}"
    return [name, default, takes, setting.help]
