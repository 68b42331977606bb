"""How each search went, and what ASHA stopped."""

from collections import Counter
from collections.abc import Iterator
from itertools import accumulate

from farm.data.listing import counted
from farm.reporting.figures.axes import Plot, counting, scores
from farm.reporting.figures.svg import BLUE, FAINT, INK, VERMILION, Figure, cloud, crosses, lines, swatch
from farm.reporting.results import FEATURES, Results, Search
from farm.reporting.wording import listed
from farm.store.schema import COMPLETE, PRUNED

MOST_PATHS = 150


def progress(results: Results) -> Iterator[Figure]:
    for search in results.searches:
        if len(search.trials) > 2 and any(trial.score is not None for trial in search.trials):
            yield _best_so_far(search, results)
        if any(trial.status == PRUNED for trial in search.scored):
            yield _pruning(search, results)


def _best_so_far(search: Search, results: Results) -> Figure:
    ended = list(enumerate(search.trials, 1))
    points = [(number, trial.score) for number, trial in ended if trial.score is not None]
    values = [value for _, value in points]
    plot = Plot(counting(len(ended)), scores(values), "Trials, in the order they ended", results.metric_title)
    stairs = [points[0]]
    for (number, _), best in zip(points, accumulate(values, max), strict=True):
        if best > stairs[-1][1]:
            stairs += [(number, stairs[-1][1]), (number, best)]
    stairs.append((len(ended), stairs[-1][1]))
    key = [(cloud([(0, 0)], BLUE), "complete"), (swatch(INK, width=1.5), "best so far")]
    if pruned := {round(plot.x(number)) for number, trial in ended if trial.status == PRUNED}:
        floor = plot.y.start
        plot.add(lines(([(x, floor), (x, floor - 6)] for x in sorted(pruned)), VERMILION))
        key.append((lines([[(0, -4), (0, 4)]], VERMILION), "pruned"))
    plot.add(cloud(plot.at(points), BLUE, 5 if len(points) < 300 else 2), lines([plot.at(stairs)], INK, 1.5))
    caption = f"The pooled {results.metric_name} of each complete trial."
    if pruned:
        caption += " Pruned trials have none, and are marked on the axis."
    return plot.figure(f"progress-{search.name}", f"Progress: {search.name}", caption, key)


def _pruning(search: Search, results: Results) -> Figure:
    stops = Counter(max(trial.steps) for trial in search.scored if trial.status == PRUNED)
    # An even stride keeps the mix of early and late trials.
    shown = search.scored[:: -(-len(search.scored) // MOST_PATHS)]
    frozen = search.model == FEATURES
    plot = Plot(
        counting(max(max(trial.steps) for trial in shown), min(min(trial.steps) for trial in shown)),
        scores(value for trial in shown for value in trial.steps.values()),
        "Folds run" if frozen else "Epoch of the first fold",
        f"Mean {results.metric_name} so far" if frozen else results.metric_title,
    )
    stopped, kept = (
        [plot.at(trial.steps.items()) for trial in shown if trial.status == status]
        for status in (PRUNED, COMPLETE)
    )
    plot.add(
        lines(stopped, FAINT, 0.8),
        lines(kept, BLUE, 1 if len(kept) > 8 else 1.5, opacity=0.7),
        cloud((path[-1] for path in kept), BLUE, 4),
        crosses((path[-1] for path in stopped), VERMILION),
    )
    when = listed((f"{size:,} after {search.span(step)}" for step, size in sorted(stops.items())), 6)
    caption = f"Of {counted(len(search.trials), 'trials')}, ASHA stopped {when}."
    if len(shown) < len(search.scored):
        caption += f" An even sample of {len(shown)} trials is drawn."
    key = [(swatch(BLUE), "ran to the end"), (crosses([(0, 0)], VERMILION), "stopped here")]
    return plot.figure(f"pruning-{search.name}", f"Pruning: {search.name}", caption, key)
