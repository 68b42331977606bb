"""Backbones against classifiers, and against each other."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from markupsafe import Markup

from farm.data.listing import counted
from farm.reporting.figures import svg
from farm.reporting.figures.intervals import Estimate, Line, interval_panels
from farm.reporting.figures.svg import FAINT, GRID, MUTED, VERMILION, Figure, shade, tag, text, widest
from farm.reporting.results import FEATURES, Results, Trial
from farm.reporting.wording import model_name, score
from farm.store.schema import FAILED, PRUNED

MOST_LINES, MOST_CLASSIFIERS = 40, 20
CELL_HEIGHT = 30
LEAST_SPAN = 0.05  # of the colours, so that a trifling gap does not run from lightest to darkest

Cells = dict[tuple[str, str], list[Trial]]


def heat_maps(results: Results) -> Iterator[Figure]:
    paired = [trial for trial in results.trials if {"backbone", "classifier"} <= trial.config.keys()]
    if len(cells := _cells(paired)) > 1:
        caption = f"The best pooled {results.metric_name} among each pair's complete trials."
        if any({trial.status for trial in trials} <= {PRUNED, FAILED} for trials in cells.values()):
            caption += " A pair with none has no such score, and says why."
        yield _heat_map(
            "heat-map", "Backbone × classifier", caption, cells, lambda trial: trial.score, results
        )
    frozen = [trial for trial in paired if trial.model == FEATURES]
    if any(trial.status == PRUNED for trial in frozen) and len(cells := _cells(frozen)) > 1:
        caption = (
            f"Frozen features only: each pair's best {results.metric_name} on the fold that pruned "
            f"trials ran too. With {results.sizes[0]:,} images, it is noisier than a pooled score."
        )
        title = "Backbone × classifier, on the first fold"
        yield _heat_map("heat-map-first-fold", title, caption, cells, _first_step, results)


def _cells(trials: list[Trial]) -> Cells:
    cells = defaultdict(list)
    for trial in trials:
        kind = f", {model_name(trial.model)}" * (trial.model != FEATURES)
        cells[trial.config["backbone"] + kind, trial.config["classifier"]].append(trial)
    return cells


def _first_step(trial: Trial) -> float | None:
    return None if trial.error else trial.steps.get(1)


def _heat_map(
    name: str,
    title: str,
    caption: str,
    cells: Cells,
    value_of: Callable[[Trial], float | None],
    results: Results,
) -> Figure:
    values = {
        key: max(found)
        for key, trials in cells.items()
        if (found := [value for value in map(value_of, trials) if value is not None])
    }
    backbones, classifiers = (_best_first(cells, side) for side in (0, 1))
    if len(backbones) > MOST_LINES or len(classifiers) > MOST_CLASSIFIERS:
        caption += f" At most the best {MOST_LINES} backbones and {MOST_CLASSIFIERS} classifiers are shown."
        backbones, classifiers = backbones[:MOST_LINES], classifiers[:MOST_CLASSIFIERS]
    if len({len(trials) for trials in cells.values()}) > 1:
        caption += (
            " Pairs differ in their number of trials, and more trials give more chances of a high score."
        )

    if len(cells) < len(backbones) * len(classifiers):
        caption += " Blank pairs were not tried."

    left, longest = widest(backbones, 280) + 14, widest(classifiers, 130)
    upright = len(classifiers) * (longest + 10) <= 1040 - left
    width = max(64, longest + 10) if upright else 54
    top = 26 if upright else round(longest * 0.65) + 22
    high = max(values.values(), default=1)
    low = min([high - LEAST_SPAN, *values.values()])
    parts = []
    for column, classifier in enumerate(classifiers):
        x = left + (column + 0.5) * width
        parts.append(
            text(x, top - 11, classifier, "middle" if upright else None, room=130, turn=-40 * (not upright))
        )
    for line, backbone in enumerate(backbones):
        y = top + line * CELL_HEIGHT
        parts.append(text(left - 8, y + CELL_HEIGHT / 2, backbone, "end", room=280))
        for column, classifier in enumerate(classifiers):
            if trials := cells.get((backbone, classifier)):
                value = values.get((backbone, classifier))
                share = 0 if value is None else (value - low) / (high - low)
                parts.append(_cell(left + column * width, y, width, trials, value, share))
    bottom = top + len(backbones) * CELL_HEIGHT
    if values:
        parts += _colour_bar(left, bottom + 12, low, high, results.metric_title)
    right = left + max(len(classifiers) * width + (8 if upright else 80), 210)
    return Figure(name, title, caption, right, bottom + 34, parts)


def _best_first(cells: Cells, side: int) -> list[str]:
    best: dict[str, tuple[float, float]] = defaultdict(lambda: (-1, -1))
    for key, trials in cells.items():
        best[key[side]] = max(best[key[side]], *((t.score or -1, _first_step(t) or -1) for t in trials))
    return sorted(best, key=best.__getitem__, reverse=True)


def _tint(share: float) -> tuple[str, str]:
    """Most of the contrast goes to the high scores, which a few very poor ones would otherwise flatten."""
    return shade(share**2)


def _cell(x: float, y: float, width: float, trials: list[Trial], value: float | None, share: float) -> Markup:
    (fill, ink), words, edge = _tint(share), score(value), None
    if value is None:
        fill, edge = svg.WHITE, GRID
        words, ink = ("pruned", MUTED) if any(t.status == PRUNED for t in trials) else ("failed", VERMILION)
    config = trials[0].config
    return tag(
        "g",
        tag("rect", x=x + 1, y=y + 1, width=width - 2, height=CELL_HEIGHT - 2, fill=fill, stroke=edge),
        text(x + width / 2, y + CELL_HEIGHT / 2, words, "middle", fill=ink, size=11 if edge else 12),
        tip=f"{config['backbone']}, {config['classifier']}: {counted(len(trials), 'trials')}",
    )


def _colour_bar(x: float, y: float, low: float, high: float, label: str) -> Iterator[Markup]:
    yield text(x - 8, y + 5, label, "end", size=11, fill=MUTED, room=x - 8)
    yield text(x, y + 5, score(low), size=11, fill=MUTED)
    for step in range(20):
        yield tag("rect", x=x + 34 + 6 * step, y=y, width=6.5, height=10, fill=_tint(step / 19)[0])
    yield tag("rect", x=x + 34, y=y, width=120.5, height=10, fill="none", stroke=FAINT, stroke_width=0.5)
    yield text(x + 161, y + 5, score(high), size=11, fill=MUTED)


def metrics_by_backbone(results: Results) -> Iterator[Figure]:
    tried = dict.fromkeys((t.config["backbone"], t.model) for t in results.trials if "backbone" in t.config)
    leaders = {key: row for key, row in results.leaders("backbone", "model").items() if key in tried}
    if len(tried) < 2 or not leaders:
        return
    metrics = list(dict.fromkeys([results.metric, "auc", "accuracy", "sensitivity", "specificity", "f1"]))[:5]
    mixed = len({model for _, model in tried}) > 1
    lines = []
    for backbone, model in list(leaders | tried)[:MOST_LINES]:
        line = Line(backbone, model_name(model) if mixed else "", [])
        if (backbone, model) in leaders:
            row = results.row(leaders[backbone, model])
            line.estimates.extend(Estimate.of(row, metric) for metric in metrics)
        lines.append(line)
    caption = f"The complete trial of each backbone with the best {results.metric_name}."
    if any(each.low is not None for line in lines for each in line.estimates):
        caption += " Bars are 95% intervals, where the leaderboard has them."
    if len(tried) > MOST_LINES:
        caption += f" The best {MOST_LINES} of {len(tried):,} are shown."
    titles = [results.title_of(metric) for metric in metrics]
    yield Figure("metrics-by-backbone", "Metrics by backbone", caption, *interval_panels(lines, titles, 164))
