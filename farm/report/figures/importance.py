"""How much of the spread in a search's scores each parameter accounts for."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from farm.analysis.configurations import as_word
from farm.data.listing import counted
from farm.report.figures.axes import WIDTH, Scale, vertical_grid
from farm.report.figures.svg import BLUE, MUTED, Figure, tag, text
from farm.report.results import FEATURES, Results, Search
from farm.store.schema import PRUNED

FEWEST_TRIALS, MOST_SHOWN = 8, 10
MOST_NUMBERS = 6  # a parameter with more distinct numbers than this is cut into ranges


@dataclass(frozen=True)
class Effect:
    parameter: str
    share: float  # of the variance of the scores
    best: str  # the value with the highest mean score


def main_effects(configs: Sequence[dict[str, Any]], scores: Sequence[float]) -> list[Effect]:
    """Epsilon squared of a one-way analysis of variance for each parameter, largest first.

    Unlike the plain share of variance, it does not grow with a parameter's number of values. A nested
    parameter is judged among the trials that have it, as a share of the variance of all.
    """
    values = np.array(scores)
    if np.ptp(values) == 0:
        return []
    total = np.square(values - values.mean()).sum()
    columns: dict[str, dict[int, Any]] = defaultdict(dict)
    for index, config in enumerate(configs):
        for parameter, value in config.items():
            columns[parameter][index] = value
    effects = []
    for parameter, column in columns.items():
        names, levels = _levels(list(column.values()))
        if not 1 < len(names) < len(levels) or _follows_backbone(parameter, column, columns.get("backbone")):
            continue
        own = values[list(column)]
        sizes = np.bincount(levels)
        means = np.bincount(levels, own) / sizes
        between = sizes @ np.square(means - own.mean())
        noise = np.square(own - means[levels]).sum() / (len(own) - len(names))
        share = max(0.0, float((between - (len(names) - 1) * noise) / total))
        effects.append(Effect(parameter, share, names[means.argmax()]))
    return sorted(effects, key=lambda effect: -effect.share)


def _levels(values: list[Any]) -> tuple[list[str], np.ndarray]:
    """The names of a parameter's levels, and the level of each value."""
    if values.count(values[0]) == len(values):
        return [as_word(values[0])], np.zeros(len(values), int)
    if all(isinstance(value, int | float) for value in values):
        distinct = len(set(values))
        if distinct > MOST_NUMBERS or distinct > len(values) / 2:
            numbers = np.array(values)
            ranges = min(MOST_NUMBERS, max(2, len(values) // 8))
            edges = np.sort(numbers)[len(values) * np.arange(1, ranges) // ranges]
            levels = np.unique(np.searchsorted(edges, numbers, "right"), return_inverse=True)[1]
            members = (numbers[levels == level] for level in range(levels.max() + 1))
            ends = (dict.fromkeys([each.min().item(), each.max().item()]) for each in members)
            return [" to ".join(map(as_word, pair)) for pair in ends], levels
    spelled = list(map(repr, values))
    examples = dict(zip(spelled, values, strict=True))
    numbered = {spelling: level for level, spelling in enumerate(examples)}
    return list(map(as_word, examples.values())), np.array([numbered[spelling] for spelling in spelled])


def _follows_backbone(parameter: str, column: dict[int, Any], backbones: dict[int, Any] | None) -> bool:
    """A size that each backbone sets for itself would repeat the backbone's effect under another name."""
    if parameter != "image_size" or not backbones:
        return False
    return len({(backbones[index], size) for index, size in column.items()}) == len(set(backbones.values()))


def importance(results: Results) -> Iterator[Figure]:
    for search in results.searches:
        if len(search.scored) >= FEWEST_TRIALS and (figure := _figure(search, results)):
            yield figure


def _figure(search: Search, results: Results) -> Figure | None:
    scores, where = search.like_for_like()
    effects = main_effects([trial.config for trial in search.scored], scores)
    caption = f"{results.metric_title} of {counted(len(scores), 'trials')} {where}."
    if search.model != FEATURES and search.statuses[PRUNED]:
        early = [effect for effect in effects if not re.match(r"classifier\b", effect.parameter)]
        if early != effects:
            caption += " The classifier is fitted after the last epoch, so it is left out."
        effects = early
    if not effects:
        return None
    if search.sampler in ("tpe", "gp"):
        caption += " The sampler favours values that did well, which entangles the parameters."
    if len(effects) > MOST_SHOWN:
        caption += f" The largest {MOST_SHOWN} of {len(effects)} are shown."
    effects = effects[:MOST_SHOWN]

    x = Scale(0, 1, {share / 4: f"{share * 25}%" for share in range(5)}).onto(14, WIDTH - 20)
    bottom = 6 + 38 * len(effects)
    parts = [
        vertical_grid(x, bottom - 4, bottom + 1),
        text(WIDTH / 2, bottom + 30, "Share of variance", "middle"),
    ]
    for index, effect in enumerate(effects):
        y = 6 + 38 * index
        best = f"best: {effect.best}" if effect.share >= 0.005 else ""
        parts += [
            text(
                x(0),
                y + 7,
                effect.parameter,
                room=136 if best else 270,
                size=11 if len(effect.parameter) > 22 else 12,
            ),
            text(x(1) - 34, y + 7, best, "end", room=136, size=11, fill=MUTED),
            text(x(1), y + 7, f"{effect.share:.0%}", "end", bold=True),
            tag("rect", x=x(0), y=y + 17, width=x(1) - x(0), height=9, fill="#eef1f4"),
            tag("rect", x=x(0), y=y + 17, width=x(effect.share) - x(0), height=9, fill=BLUE),
        ]
    return Figure(
        f"importance-{search.name}", f"Importance: {search.name}", caption, WIDTH, bottom + 42, parts
    )
