"""Score against what a trial costs."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import cycle

from farm.analysis.costs import pareto_front
from farm.reporting.figures.axes import Plot, logarithmic, scores
from farm.reporting.figures.svg import COLOURS, INK, Figure, cloud, dot, lines, swatch
from farm.reporting.results import FEATURES, Results
from farm.reporting.wording import known, model_name, score

# The leaderboard's column, the figure's title, and the axis.
COSTS = (
    ("training_seconds", "training time", "Seconds to train one fold"),
    ("extraction_seconds", "extraction time", "Seconds to extract all features"),
    ("latency_ms", "latency", "Milliseconds an image"),
    ("parameters", "size", "Parameters of the network"),
)


def score_against_cost(results: Results) -> Iterator[Figure]:
    values, models = results.column(results.metric), results.column("model")
    colours = dict(zip(dict.fromkeys([FEATURES, *sorted(set(models))]), cycle(COLOURS)))
    for column, name, axis in COSTS:
        costs = results.column(column)
        rows = [row for row, cost in enumerate(costs) if known(cost) and cost > 0 and known(values[row])]
        points = [(costs[row], values[row]) for row in rows]
        if len({cost for cost, _ in points}) < 2:
            continue
        x, y = logarithmic([cost for cost, _ in points]), scores(value for _, value in points)
        plot = Plot(x, y, f"{axis} (log scale)", results.metric_title)
        placed, by_model = plot.at(points), defaultdict(list)
        for row, place in zip(rows, placed, strict=True):
            by_model[models[row]].append(place)
        on_front = pareto_front([value for _, value in points], [cost for cost, _ in points])
        best = [index for _, index in sorted({p: i for i, p in enumerate(points) if on_front[i]}.items())]
        stairs = [placed[best[0]]]
        for index in best[1:]:
            stairs += [(placed[index][0], stairs[-1][1]), placed[index]]
        plot.add(lines([stairs], INK, 1, "3 2"))
        for index in best:
            leader = results.row(rows[index])
            tip = f"Rank {leader['rank']}, {leader['configuration']}: {score(points[index][1])}"
            plot.add(dot(*placed[index], INK, 5, tip, hollow=True))
        for model, places in by_model.items():
            plot.add(cloud(places, colours[model], 5 if len(points) < 300 else 2))
        key = [(cloud([(0, 0)], colours[model]), model_name(model)) for model in by_model]
        key.append((swatch(INK, "3 2", 1) + dot(0, 0, INK, 4, hollow=True), "Pareto front"))
        caption = f"{len(rows):,} of the leaderboard's {len(values):,} rows have this cost."
        title = f"{results.metric_title} against {name}"
        yield plot.figure(f"cost-{name}", title, caption * (len(rows) < len(values)), key)
