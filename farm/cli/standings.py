"""The leaderboard, and the answer that follows from it, as people read them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from farm.cli.formats import Format, Score, as_text, print_notes, print_rows, print_table, with_interval

if TYPE_CHECKING:
    from farm.store.folder import RunFolder

Row = dict[str, Any]


def print_leaderboard(folder: RunFolder, top: int | None, format: Format) -> None:
    board = folder.table("leaderboard")
    if not format.for_people:
        print_table(board.slice(0, top), format)  # which has a `leaky` column of its own
        if folder.leak_warning:
            print_notes([folder.leak_warning], format, gap=False)
        return
    summary = folder.summary()
    metric = summary["metric"]
    others = [name for name in ("auc", "accuracy") if name != metric][:1]
    if format is not Format.table:
        others = [name for name in ("auc", "accuracy", "sensitivity", "specificity") if name != metric]
    needed = ["rank", "trial_id", "search", "configuration", "one_class", "tied_with_best"]
    rows = (
        board.slice(0, top).select([*needed, metric, f"{metric}_low", f"{metric}_high", *others]).to_pylist()
    )
    cells = [
        [
            row["rank"],
            row["trial_id"],
            row["search"],
            with_interval(row[metric], row[f"{metric}_low"], row[f"{metric}_high"]),
            {True: "best" if row["rank"] == 1 else "yes", False: "no", None: ""}[row["tied_with_best"]],
            *(None if row[name] is None else Score(row[name]) for name in others),
            row["configuration"] + " [predicts one class]" * bool(row["one_class"]),
        ]
        for row in rows
    ]
    if rows:
        headers = ["rank", "trial", "search", f"{metric} (95% CI)", "tied", *others, "configuration"]
        print_rows(headers, cells, format, leaky=bool(folder.leak_warning))
    print_notes(list(_footnotes(folder, summary, len(rows))), format)
    if rows and summary["winner"] == rows[0]["trial_id"]:  # a sweep replaces the two files in turn
        print_notes(list(_answer(summary, rows[0])), format, indent=11)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _footnotes(folder: RunFolder, summary: Row, shown: int) -> Iterator[str]:
    trials, baseline, positive = summary["trials"], summary["baseline"], folder.facts["positive"]
    rows = trials["complete"] + summary["ensembles"]
    ensembles = f"; {counted(summary['ensembles'], 'ensemble')}" * bool(summary["ensembles"])
    yield (
        f"Trials: {trials['complete']:,} complete, {trials['pruned']:,} pruned, {trials['failed']:,} failed"
        f"{ensembles}." + f" Showing {shown:,} of {rows:,}." * (shown < rows)
    )
    judged = f"{positive} is the positive class" if positive else "metrics are macro averages"
    yield f"Scores pool {summary['images']:,} held-out images ({summary['grouping']}); {judged}."
    if folder.leak_warning:
        yield folder.leak_warning
    yield f"Always answering {baseline['class']} gives {_scores(summary['metric'], baseline, None)}."
    for name, reason in summary["skipped_ensembles"].items():
        yield f"Ensemble {name} is left out: {reason}"
    if not summary["final"]:
        yield "The sweep has not ended. Intervals, ties and ensembles come when it does."


def _answer(summary: Row, winner: Row) -> Iterator[str]:
    metric, tied = summary["metric"], summary["tied"]
    tried = summary["trials"]["complete"] + summary["trials"]["pruned"] + summary["ensembles"]

    def entry(label: str, kind: str, meaning: str) -> str:
        if not summary[kind]:
            return f"{label:<11}None: {summary[f'{kind}_reason']}"
        return f"{label:<11}{_scores(metric, summary[kind], summary[f'{kind}_interval'])}\n{meaning}"

    lines = [f"{'Winner':<11}{winner['trial_id']} ({winner['search']}): {winner['configuration']}"]
    if tied:
        lines.append(f"These images cannot tell it from {counted(tied, 'other row')}.")
    elif tied == 0 and summary["trials"]["complete"] > 1:
        lines.append("It is clearly ahead of every other row.")
    if winner["one_class"]:
        lines.append("It gives every image the same label.")
    yield "\n".join(lines)
    yield entry("Raw", "raw", f"The best of {tried:,} tries, so likely too high." if tried > 1 else "")
    where = ""
    if 0 < summary.get("corrected_images", 0) < summary["images"]:
        there = as_text(Score(summary["raw_on_corrected_folds"][metric]))
        where = (
            f" From the {summary['corrected_images']:,} images that did not steer the search, on which the "
            f"raw {metric} is {there}."
        )
    yield entry("Corrected", "corrected", f"Allows for having picked the best.{where}")
    looks = summary["test_looks"]
    times = "once" if looks == 1 else f"{looks} times in all"
    yield entry(
        "Test", "test", f"The final model on {summary['test_images']:,} sealed images, looked at {times}."
    )


def _scores(metric: str, scores: Row, intervals: Row | None) -> str:
    names = [name for name in dict.fromkeys([metric, "auc", "accuracy"]) if name in scores][:2]
    return ", ".join(
        f"{name} {with_interval(scores[name], *(intervals or {}).get(name, ()))}" for name in names
    )
