"""One row's held-out predictions: ROC, precision-recall, calibration and confusion."""

from collections.abc import Iterator, Sequence

import numpy as np

from farm.analysis.metrics import CALIBRATION_BINS as BINS
from farm.reporting.figures.axes import WIDTH, Plot, linear
from farm.reporting.figures.svg import (
    BLUE,
    COLOURS,
    DASHES,
    FAINT,
    MUTED,
    Figure,
    dot,
    lines,
    shade,
    swatch,
    tag,
    text,
    widest,
)
from farm.reporting.wording import score
from farm.store.schema import Row

MOST_CURVES, MOST_CLASSES = 12, 40
CHANCE = "3 3"


def _counts(is_positive: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """True and false positives as the threshold falls through each distinct score."""
    level = np.unique(-scores, return_inverse=True)[1]
    return np.bincount(level, is_positive).cumsum(), np.bincount(level, ~is_positive).cumsum()


def roc_points(is_positive: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """(points, 2) of the false and the true positive rate."""
    found, false_alarms = _counts(is_positive, scores)
    return np.column_stack([np.r_[0, false_alarms / false_alarms[-1]], np.r_[0, found / found[-1]]])


def precision_recall_points(is_positive: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """(points, 2) of recall and precision, as the steps whose area is the average precision."""
    found, false_alarms = _counts(is_positive, scores)
    recall = np.r_[0, found / found[-1]].repeat(2)[1:-1]
    return np.column_stack([recall, (found / (found + false_alarms)).repeat(2)])


def reliability(happened: np.ndarray, stated: np.ndarray) -> list[tuple[float, float, int]]:
    """The mean probability, the observed share and the size of each bin that holds an image."""
    bins = np.ceil((stated.astype(float) * BINS).round(5)).clip(1, BINS)
    members = (bins == number for number in np.unique(bins))
    return [(float(stated[own].mean()), float(happened[own].mean()), int(own.sum())) for own in members]


def _unit_square(x_label: str, y_label: str) -> Plot:
    return Plot(linear([0, 1]), linear([0, 1]), x_label, y_label, WIDTH - 14)


def _thinned(points: np.ndarray) -> list[tuple[float, float]]:
    """Drop the points that fall on the same spot of the page as the one before."""
    moved = np.diff(np.rint(points * 600), axis=0).any(1)
    return points[np.r_[True, moved]].tolist()


def curves(
    labels: np.ndarray, probabilities: np.ndarray, per_class: Sequence[Row], positive: int | None
) -> Iterator[Figure]:
    """`per_class` has each class's name and areas."""
    judged = list(range(len(per_class))) if positive is None else [positive]
    against = "Each class against the rest." if positive is None else "For the positive class."
    if len(judged) > MOST_CURVES:
        judged = sorted(judged, key=lambda index: per_class[index]["auc"])[:MOST_CURVES]
        against += f" The {MOST_CURVES} classes with the lowest AUC are shown."
    roc, recall = (
        _unit_square("1 \N{MINUS SIGN} specificity", "Sensitivity"),
        _unit_square("Recall", "Precision"),
    )
    roc.add(lines([roc.at([(0, 0), (1, 1)])], FAINT, dash=CHANCE))
    for name, title, plot, points_of, area, short in (
        ("roc", "ROC", roc, roc_points, "auc", "AUC"),
        ("precision-recall", "Precision and recall", recall, precision_recall_points, "auc_pr", "AP"),
    ):
        key = []
        for number, index in enumerate(judged):
            colour, dash = COLOURS[number % len(COLOURS)], DASHES[number % len(DASHES)]
            points = _thinned(points_of(labels == index, probabilities[:, index]))
            plot.add(lines([plot.at(points)], colour, 1.8, dash))
            row = per_class[index]
            key.append((swatch(colour, dash), f"{row['class']} ({short} {score(row[area])})"))
        yield plot.figure(name, title, against + " AP is the average precision." * (plot is recall), key)


def calibration(labels: np.ndarray, probabilities: np.ndarray, positive: int | None, row: Row) -> Figure:
    if positive is None:
        bins = reliability(probabilities.argmax(1) == labels, probabilities.max(1))
        plot = _unit_square("Probability of the predicted class", "Share that is right")
    else:
        bins = reliability(labels == positive, probabilities[:, positive])
        plot = _unit_square("Predicted probability of positive", "Share that is positive")
    points = plot.at((stated, observed) for stated, observed, _ in bins)
    plot.add(lines([plot.at([(0, 0), (1, 1)])], FAINT, dash=CHANCE), lines([points], BLUE, 1, opacity=0.4))
    largest = max(size for *_, size in bins)
    for place, (*_, size) in zip(points, bins, strict=True):
        plot.add(
            dot(*place, BLUE, 1 + 8 * (size / largest) ** 0.5, tip=f"{size:,} of {len(labels):,} images")
        )
    caption = f"{BINS} bins of equal width; larger dots hold more images."
    if row["brier"] is not None:
        caption += f" The Brier score is {score(row['brier'])}."
    key = [(dot(0, 0, BLUE), "observed"), (swatch(FAINT, CHANCE, 1), "perfectly calibrated")]
    return plot.figure("calibration", "Calibration", caption, key)


def confusion_matrix(counts: np.ndarray, classes: Sequence[str]) -> Figure:
    """`counts` is (true class, predicted class)."""
    caption = "Images, shaded by their share of the true class."
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    shown = np.sort(np.argsort(shares.diagonal(), kind="stable")[:MOST_CLASSES]).tolist()
    if len(shown) < len(classes):
        caption += f" The {MOST_CLASSES} classes with the lowest recall are shown."
    longest = widest((classes[index] for index in shown), 120)
    left = longest + 34
    side = max(22, min(96, (WIDTH - left - 6) // len(shown)), widest([f"{counts.max():,}"], 80) + 6)
    upright = longest < side
    bottom = 6 + side * len(shown)
    parts = []
    for line, true in enumerate(shown):
        x, y = left + (line + 0.5) * side, 6 + (line + 0.5) * side
        parts += [
            text(left - 6, y, classes[true], "end", room=120),
            text(
                x,
                bottom + 11,
                classes[true],
                "middle" if upright else "end",
                room=120,
                turn=-45 * (not upright),
            ),
        ]
        for column, called in enumerate(shown):
            fill, ink = shade(shares[true, called])
            x, roomy = left + column * side, side >= 50
            parts += [
                tag("rect", x=x + 1, y=y - side / 2 + 1, width=side - 2, height=side - 2, fill=fill),
                text(
                    x + side / 2, y - 7 * roomy, f"{counts[true, called]:,}", "middle", fill=ink, bold=roomy
                ),
            ]
            if roomy:
                parts.append(
                    text(x + side / 2, y + 9, f"{shares[true, called]:.0%}", "middle", fill=ink, size=11)
                )
    height = bottom + (44 if upright else round(longest * 0.72) + 42)
    parts += [
        text(10, (6 + bottom) / 2, "True class", "middle", turn=-90, fill=MUTED),
        text(left + side * len(shown) / 2, height - 11, "Predicted class", "middle", fill=MUTED),
    ]
    return Figure("confusion", "Confusion matrix", caption, left + side * len(shown) + 6, height, parts)
