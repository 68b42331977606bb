"""How much of the spread in a search's scores each parameter accounts for."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from farm.data.listing import counted
from farm.reporting.figures.axes import WIDTH, Scale, vertical_grid
from farm.reporting.figures.svg import BLUE, MUTED, Figure, tag, text, text_width
from farm.reporting.results import FEATURES, Results, Search, hashable
from farm.reporting.wording import setting
from farm.store.schema import PRUNED

MOST_SHOWN = 10
FEWEST_SPARE = 4  # degrees of freedom, from which to judge the noise
MOST_NUMBERS = 6  # a parameter with more distinct numbers than this is cut into ranges


@dataclass(frozen=True)
class Effect:
    parameter: str
    share: float  # of the variance of the scores
    best: str  # the value with the highest fitted score


def main_effects(configs: Sequence[dict[str, Any]], scores: Sequence[float]) -> list[Effect]:
    """Epsilon squared of each parameter in an additive analysis of variance, largest first.

    A parameter earns what the fit loses without it, less what as many columns of noise would have
    earned. There is no answer where the parameters have about as many levels as there are trials.
    """
    columns: dict[str, dict[int, Any]] = defaultdict(dict)
    for index, config in enumerate(configs):
        for parameter, value in config.items():
            columns[parameter][index] = value
    # Parameters that change together, as linked ones do, count as one. Apart, each would cancel the other.
    alike: dict[tuple[tuple[int, ...], ...], dict[str, list[str]]] = defaultdict(dict)
    for parameter, column in columns.items():
        spelled, found = _levels(parameter, list(column.values()))
        if len(spelled) > 1 and not _follows_backbone(parameter, column, columns.get("backbone")):
            alike[tuple(column), tuple(found.tolist())][parameter] = spelled
    names, blocks = {}, []
    for (rows, levels), together in alike.items():
        spelled = [" + ".join(words) for words in zip(*together.values(), strict=True)]
        # Centred among the trials that have it, so that a nested parameter takes nothing from its parent.
        block, indicators = np.zeros((len(configs), len(spelled))), np.eye(len(spelled))[list(levels)]
        block[list(rows)] = indicators - indicators.mean(0)
        names[" + ".join(together)] = spelled
        blocks.append(block)
    if not blocks or np.ptp(scores) == 0:
        return []
    design, centred = np.hstack(blocks), np.array(scores) - np.mean(scores)
    owner = np.repeat(list(names), [len(each) for each in names.values()])
    gram, moments, total = design.T @ design, design.T @ centred, centred @ centred

    def fit(kept: np.ndarray) -> tuple[np.ndarray, float, int]:
        weights, _, rank, _ = np.linalg.lstsq(gram[np.ix_(kept, kept)], moments[kept], rcond=1e-10)
        return weights, weights @ moments[kept], int(rank)

    weights, explained, rank = fit(np.ones(len(owner), bool))
    if (freedom := len(scores) - 1 - rank) < FEWEST_SPARE:
        return []
    effects = []
    for parameter, spelled in names.items():
        _, without, lower_rank = fit(owner != parameter)
        earned = explained - without - (rank - lower_rank) * (total - explained) / freedom
        best = spelled[weights[owner == parameter].argmax()]
        effects.append(Effect(parameter, max(0.0, float(earned / total)), best))
    return sorted(effects, key=lambda effect: -effect.share)


def _levels(parameter: str, values: list[Any]) -> tuple[list[str], np.ndarray]:
    """The names of a parameter's levels, and the level of each value."""
    keys = list(map(hashable, values))
    examples = dict(zip(keys, values, strict=True))
    many = len(examples) > max(2, min(MOST_NUMBERS, len(values) / 2))
    if many and all(isinstance(value, int | float) for value in examples):
        numbers, ranges = np.array(values), min(MOST_NUMBERS, max(2, len(values) // 8))
        edges = np.sort(numbers)[len(values) * np.arange(1, ranges) // ranges]
        levels = np.unique(np.searchsorted(edges, numbers, "right"), return_inverse=True)[1]
        members = (numbers[levels == level] for level in range(levels.max() + 1))
        ends = (dict.fromkeys([each.min().item(), each.max().item()]) for each in members)
        return [" to ".join(setting(parameter, end) for end in pair) for pair in ends], levels
    numbered = {key: level for level, key in enumerate(examples)}
    return [setting(parameter, value) for value in examples.values()], np.array(
        [numbered[key] for key in keys]
    )


def _follows_backbone(parameter: str, column: dict[int, Any], backbones: dict[int, Any] | None) -> bool:
    """A size that each backbone sets for itself cannot be told from the backbone, and would cancel it."""
    if parameter != "image_size" or not backbones:
        return False
    return len({(backbones[index], size) for index, size in column.items()}) == len(set(backbones.values()))


def importance(results: Results, search: Search) -> Figure | None:
    """None where the search's trials cannot tell."""
    if not search.scored:
        return None
    scores, where = search.like_for_like()
    caption = f"From the {results.metric_name} of {counted(len(scores), 'trials')} {where}."
    paths = list(search.varied)
    if (
        search.model != FEATURES
        and search.statuses[PRUNED]
        and (late := [p for p in paths if p.startswith("classifier")])
    ):
        caption += " The classifier is fitted after the last epoch, so it is left out."
        paths = [path for path in paths if path not in late]
    configs = [{path: t.config[path] for path in paths if path in t.config} for t in search.scored]
    if not (effects := main_effects(configs, scores)):
        return None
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
        name = min(text_width(effect.parameter), 264 - min(text_width(best, 11), 110)) + 1
        parts += [
            text(x(0), y + 7, effect.parameter, room=name),
            text(x(1) - 34, y + 7, best, "end", room=268 - name, size=11, fill=MUTED),
            text(x(1), y + 7, f"{effect.share:.0%}", "end", bold=True),
            tag("rect", x=x(0), y=y + 17, width=x(1) - x(0), height=9, fill="#eef1f4"),
            tag("rect", x=x(0), y=y + 17, width=x(effect.share) - x(0), height=9, fill=BLUE),
        ]
    return Figure(
        f"importance-{search.name}", f"Importance: {search.name}", caption, WIDTH, bottom + 42, parts
    )
