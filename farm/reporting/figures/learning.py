"""A network's training and validation scores, epoch by epoch."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean

from farm.reporting.figures.axes import Plot, counting, linear, scores
from farm.reporting.figures.svg import BLUE, VERMILION, Figure, cloud, lines, swatch
from farm.reporting.results import Results
from farm.reporting.wording import known
from farm.store.schema import Row

PANELS = {
    "loss": "Loss",
    "accuracy": "Accuracy",
    "precision": "Precision",
    "sensitivity": "Recall",
    "f1": "F1",
}
SIDES = (("train_", "training", VERMILION, "5 3"), ("", "validation", BLUE, None))


def learning_curves(results: Results, network: Row) -> Iterator[Figure]:
    """`network` is a row of the leaderboard."""
    rows = [row for row in results.curve_of(network["trial_id"]) if row["epoch"] >= 1]
    for metric, title in PANELS.items():
        values = [row[prefix + metric] for row in rows for prefix, *_ in SIDES]
        y = linear(values) if metric == "loss" else scores(values)
        plot = Plot(counting(max(row["epoch"] for row in rows)), y, "Epoch", title, 220)
        for prefix, _, colour, dash in SIDES:
            folds, epochs = defaultdict(list), defaultdict(list)
            for row in rows:
                if known(value := row[prefix + metric]):
                    folds[row["fold"]].append((row["epoch"], value))
                    epochs[row["epoch"]].append(value)
            mean = plot.at((epoch, fmean(each)) for epoch, each in epochs.items())
            if len(folds) > 1:
                plot.add(lines(map(plot.at, folds.values()), colour, 0.8, dash, opacity=0.35))
            if mean:
                plot.add(lines([mean], colour, 2, dash), cloud(mean if len(mean) <= 20 else [], colour))
        key = [(swatch(colour, dash), side) for _, side, colour, dash in SIDES]
        yield plot.figure(f"learning-{network['search']}-{title.lower()}", title, "", key)
