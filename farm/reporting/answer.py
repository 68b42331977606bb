"""What the run found, in plain words."""

from collections.abc import Iterator
from dataclasses import dataclass

from farm.analysis.ensembles import MODEL as ENSEMBLE
from farm.data.listing import counted
from farm.reporting.results import Results
from farm.reporting.wording import MISSING, bounded, listed, model_name, score, sentence, span
from farm.store.schema import COMPLETE, FAILED, PRUNED, Row

CHANCE_AUC = 0.5
UNFINISHED = "it is worked out when the sweep ends."


@dataclass(frozen=True)
class Card:
    title: str
    value: str
    interval: str
    also: str  # a second metric
    meaning: str
    fair: bool = False  # free of the optimism of picking the best


@dataclass(frozen=True)
class Answer:
    winner: str
    headline: str  # follows the winner's name
    cards: list[Card]
    notes: list[str]
    warnings: list[str]


def name_of(row: Row) -> str:
    if row["model"] == ENSEMBLE:
        return f"the ensemble “{row['search']}” ({row['configuration']})"
    return f"{row['configuration']} ({model_name(row['model'])})"


def estimate(results: Results, kind: str, metric: str) -> tuple[float | None, list[float] | None]:
    """The winner's `raw`, `corrected` or `test` score and its interval, or the `baseline`."""
    if kind == "raw" and (row := results.winner):
        return row[metric], [row[f"{metric}_low"], row[f"{metric}_high"]]
    values, intervals = (results.summary[key] or {} for key in (kind, f"{kind}_interval"))
    return values.get(metric), intervals.get(metric)


def outcomes(results: Results) -> str:
    """`8 complete, 11 pruned and 1 failed`."""
    sizes = {status: size for status in (COMPLETE, PRUNED, FAILED) if (size := results.statuses[status])}
    if len(sizes) == 1:
        return "all " * (len(results.trials) > 1) + next(iter(sizes))
    return listed(f"{size:,} {status}" for status, size in sizes.items())


def answer(results: Results) -> Answer:
    if results.winner is None:
        so_far = f" The run holds {counted(len(results.trials), 'trials')}: {outcomes(results)}."
        nothing = "No trial is ranked yet" if results.statuses[COMPLETE] else "No trial is complete"
        headline = f"{nothing}, so there is no winner." + so_far * bool(results.trials)
        return Answer("", headline, [], [], list(_warnings(results)))
    cards, notes = list(_cards(results)), list(_notes(results, results.winner))
    return Answer(name_of(results.winner), _headline(results), cards, notes, list(_warnings(results)))


def _headline(results: Results) -> str:
    fair = [
        f"{score(value)} {where}"
        for kind, where in (("corrected", "after correcting for selection"), ("test", "on the sealed test"))
        if (value := estimate(results, kind, results.metric)[0]) is not None
    ]
    if fair:
        return f"Its {results.metric_name} is {listed(fair)}."
    caveat = ", which is not corrected for selection" * (len(results.trials) > 1)
    return (
        f"Its held-out {results.metric_name} is {score(estimate(results, 'raw', results.metric)[0])}{caveat}."
    )


def _cards(results: Results) -> Iterator[Card]:
    summary, second = results.summary, "auc" if results.metric == "accuracy" else "accuracy"

    def card(title: str, kind: str, meaning: str) -> Card:
        value, interval = estimate(results, kind, results.metric)
        if value is None:
            return Card(title, MISSING, "", "", meaning)
        other = f"{results.title_of(second)} {bounded(*estimate(results, kind, second))}"
        return Card(title, score(value), span(interval), other, meaning, kind in ("corrected", "test"))

    picked = " Picking the best of several makes it optimistic." * (len(results.trials) > 1)
    yield card("Held out, as ranked", "raw", f"On {counted(results.held_out, 'images')}.{picked}")
    meaning = sentence(summary["corrected_reason"] or UNFINISHED)
    if summary["corrected"]:
        meaning = f"With the luck of the pick taken out, from {corrected_on(results)}."
    yield card("Corrected for selection", "corrected", meaning)
    meaning = sentence(
        summary["test_reason"] or ("not scored" if results.sealed else "this run sealed no test set")
    )
    if summary["test"]:
        meaning = f"The refitted winner, on {counted(results.sealed, 'images')} that the search never saw."
    yield card("Sealed test", "test", meaning)
    if baseline := summary["baseline"]:
        yield card("Baseline", "baseline", f"Always answering “{baseline['class']}”, on the held-out images.")


def corrected_on(results: Results) -> str:
    folds = len(results.summary["corrected_folds"])
    images = counted(results.summary["corrected_images"], "images")
    if folds == results.folds:
        return f"resamples of all {images}"
    where = "one fold" if folds == 1 else f"{folds} folds"
    return f"resamples of the {images} in the {where} that did not steer the search"


def _notes(results: Results, winner: Row) -> Iterator[str]:
    summary, metric = results.summary, results.metric
    if tied := summary["tied"]:
        yield (
            f"This data cannot tell the winner from {tied:,} of the leaderboard's other "
            f"{counted(len(results.ids) - 1, 'rows')}, so its lead there may be chance."
        )
        flags = results.column("tied_with_best")
        timed = [(ms, row) for row, ms in enumerate(results.column("latency_ms")) if flags[row] and ms]
        if timed and winner["latency_ms"] and min(timed)[0] < winner["latency_ms"] / 1.5:
            row = results.row(min(timed)[1])
            yield (
                f"The fastest of those is {name_of(row)}, at rank {row['rank']:,}: "
                f"{row['latency_ms']:,.1f} ms an image against {winner['latency_ms']:,.1f}, "
                f"with a held-out {results.metric_name} of {score(row[metric])}."
            )
    elif tied == 0 and len(results.ids) > 1:
        yield "The winner is ahead of every other row on the leaderboard by more than chance would explain."
    if winner["model"] == ENSEMBLE:
        row = results.row(
            next(index for key, index in results.leaders("model").items() if key != (ENSEMBLE,))
        )
        yield f"The best single model, at a held-out {score(row[metric])}, is {name_of(row)}."
    there = (summary["raw_on_corrected_folds"] or {}).get(metric)
    if there is not None and len(summary["corrected_folds"]) < results.folds:
        yield (
            "Folds differ in difficulty, so compare the corrected score with the winner's uncorrected "
            f"{results.metric_name} on the same folds, which is {score(there)}."
        )
    if "patients unknown" in results.facts["grouping"]:
        yield (
            f"{sentence(results.facts['grouping'])} Different images of one patient may therefore lie on "
            "both sides of a split, which could make every score here too high."
        )
    if failed := results.statuses[FAILED]:
        yield f"{failed:,} of the {len(results.trials):,} trials failed. The reasons are under Searches."
    for name, reason in (summary["skipped_ensembles"] or {}).items():
        yield f"The ensemble “{name}” was not built: {reason}"


def _warnings(results: Results) -> Iterator[str]:
    summary = results.summary
    if results.folder.leak_warning:
        yield results.folder.leak_warning
    if results.spec.get("data", {}).get("layout") == "phantoms":
        yield "These images are synthetic. Scores on them say nothing about real data."
    if results.crossing_groups:
        yield (
            f"Leaky split: {counted(results.crossing_groups, 'groups')} of related images had members on "
            "different sides of it, so the scores are likely too high."
        )
    if results.trials and not summary["final"]:
        yield "The sweep is still running, or was stopped. Intervals and ties are worked out when it ends."
    if results.winner and results.winner["one_class"]:
        yield "The winner predicts the same class for every held-out image."
    for kind, which in (("test", "test"), ("corrected", "corrected"), ("raw", "held-out")):
        interval = estimate(results, kind, "auc")[1]
        if interval and span(interval) and interval[0] <= CHANCE_AUC:
            yield (
                f"The winner is not shown to beat chance: the interval of its {which} AUC, "
                f"{span(interval)}, does not lie above {CHANCE_AUC}."
            )
            break
    if (looks := summary["test_looks"] or 0) > 1:
        yield f"The test set has been looked at {looks} times. Any choice made after a look biases its score."
