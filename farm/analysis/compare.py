"""`farm compare`: the effect of a parameter, two trials side by side, or one trial by subgroup."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from farm.analysis.configurations import settings_of
from farm.analysis.details import find_row
from farm.analysis.effects import Contest, holm
from farm.analysis.evidence import Evidence, read_trials
from farm.analysis.metrics import ERRORS
from farm.analysis.pairing import Matchup, matchups
from farm.analysis.subgroups import subgroups
from farm.errors import FarmError, unknown
from farm.store.folder import RunFolder
from farm.store.schema import Row

_NUMBERS = ("score_a", "score_b", "effect", "low", "high", "p", "p_holm", "p_plain")
EFFECTS = pa.schema(
    {"a": pa.string(), "b": pa.string(), "pairs": pa.int64(), "pairs_tried": pa.int64()}
    | dict.fromkeys(_NUMBERS, pa.float64())
    | {"test": pa.string(), "folds": pa.int64(), "verdict": pa.string()}
)


@dataclass(frozen=True)
class Comparison:
    metric: str
    table: pa.Table  # in the schema `EFFECTS`, or with a row for each subgroup
    title: str
    notes: list[str]


def compare(
    folder: RunFolder,
    *,
    by: str | None = None,
    trials: Sequence[str | int] = (),
    metric: str | None = None,
    against: str | None = None,
    search: str | None = None,
) -> Comparison:
    found = _compare(folder, by, trials, metric, against, search)
    return replace(found, notes=[*found.notes, folder.leak_warning]) if folder.leak_warning else found


def _compare(
    folder: RunFolder,
    by: str | None,
    trials: Sequence[str | int],
    metric: str | None,
    against: str | None,
    search: str | None,
) -> Comparison:
    evidence = Evidence.of(folder)
    metric = metric or evidence.metric
    if metric not in evidence.reported:
        raise FarmError(unknown("metric", metric, evidence.reported))
    stored = [] if trials else read_trials(folder)
    parameters = sorted({path for trial in stored for path in settings_of(trial)})
    if by in parameters:
        return _by_parameter(evidence, metric, stored, str(by), against, search)
    if len(trials) not in ((0, 1) if by else (2,)):
        raise FarmError(
            "give --by PARAMETER for its effect, --trial twice to compare two trials, or --by COLUMN with at "
            "most one --trial to break it down by a column of the labels."
        )
    columns = [name for name in evidence.samples.column_names if name not in ("sample_id", "path", "box")]
    if by and trials and by in {path for trial in read_trials(folder) for path in settings_of(trial)}:
        raise FarmError(f"{by} is a parameter, whose effect is measured over all trials. Remove --trial.")
    if by and (nested := [path for path in parameters if path.endswith(f".{by}")]) and by not in columns:
        raise FarmError(f"a nested parameter goes by its path. Did you mean {' or '.join(nested)}?")
    if by and by not in columns:
        raise FarmError(unknown("column" if trials else "parameter or column", by, [*parameters, *columns]))
    if against is not None or search is not None:
        raise FarmError("--against and --search have an effect only with --by PARAMETER. Remove them.")
    if not by:
        return _two_trials(evidence, metric, *(find_row(folder, name) for name in trials))
    trial_id = find_row(folder, *trials)
    notes = ["A subgroup that lacks a class has no value for the metrics that need it."]
    table = subgroups(evidence, trial_id, by, metric)
    lacking = any(column.null_count for column in table.columns[1:])
    return Comparison(metric, table, f"{trial_id} on the held-out images, by {by}", notes * lacking)


def _two_trials(evidence: Evidence, metric: str, a: str, b: str) -> Comparison:
    if a == b:
        raise FarmError(f"both trials are {a}. Name two different ones.")
    effect = Contest(evidence, metric, evidence.read([a, b])).effect([([0], [1])])
    rows = [{"a": a, "b": b, "pairs": 1, "pairs_tried": 1, **effect}]
    note = "For trials chosen by their scores, p is too small. The leaderboard's ties allow for that choice."
    return _comparison(metric, rows, f"{a} against {b}", [note])


def _by_parameter(
    evidence: Evidence, metric: str, trials: list[Row], by: str, against: str | None, search: str | None
) -> Comparison:
    seen = evidence.folder.steering_folds
    if search is not None:
        searches = sorted({trial["search"] for trial in trials if by in settings_of(trial)})
        if search not in searches:
            raise FarmError(unknown(f"search with {by}", search, searches))
        trials = [trial for trial in trials if trial["search"] == search]
    found = matchups(trials, by, against)
    # On the folds that chose them, the survivors of the weaker value look better than they are.
    judged = {each for each in found if not each.too_few and not (each.thinned and seen >= evidence.folds)}
    ids = sorted({trial_id for each in judged for a, b in each.pairs for trial_id in (*a, *b)})
    contest = Contest(evidence, metric, evidence.read(ids))
    place = {trial_id: index for index, trial_id in enumerate(ids)}

    def row(matchup: Matchup) -> Row:
        counts = {
            "a": matchup.a,
            "b": matchup.b,
            "pairs": len(matchup.pairs),
            "pairs_tried": len(matchup.tried),
        }
        if matchup not in judged:
            left = "too few pairs" if matchup.too_few else "no fold that it did not see"
            return counts | {"verdict": f"Cannot tell {matchup.a} from {matchup.b}: pruning has left {left}."}
        pairs = [([place[each] for each in a], [place[each] for each in b]) for a, b in matchup.pairs]
        return counts | contest.effect(pairs, seen * matchup.thinned)

    notes = []
    if any(each.averaged for each in judged):
        notes.append("Where a value has parameters of its own, its trials are averaged within each pair.")
    if any(each.thinned for each in judged):
        notes.append(
            "Where pruning stopped trials, the effect is that among the survivors, on the folds that pruning "
            "never saw."
        )
    if any(each.thinned for each in found):
        notes.append(
            "To keep every pair, set scheduler: none and run the sweep again. Only pruned trials run."
        )
    rows = [row(each) if against is not None else _better_first(row(each), metric) for each in found]
    rows.sort(key=lambda row: -abs(row.get("effect", 0)))
    return _comparison(metric, rows, f"The effect of {by}, all else equal", notes)


def _better_first(row: Row, metric: str) -> Row:
    if not row.get("effect") or (row["effect"] > 0) != (metric in ERRORS):
        return row
    swapped = {"a": row["b"], "b": row["a"], "score_a": row["score_b"], "score_b": row["score_a"]}
    return row | swapped | {"effect": -row["effect"], "low": -row["high"], "high": -row["low"]}


def _comparison(metric: str, rows: list[Row], title: str, notes: list[str]) -> Comparison:
    rows = [{name: None if _is_nan(value) else value for name, value in row.items()} for row in rows]
    tested = [row for row in rows if row.get("p") is not None]
    for row, adjusted in zip(tested, holm([row["p"] for row in tested]), strict=True):
        row["p_holm"] = adjusted
    rows = [{"verdict": _verdict(row, metric)} | row if "effect" in row else row for row in rows]
    return Comparison(metric, pa.Table.from_pylist(rows, EFFECTS), title, notes)


def _is_nan(value: object) -> bool:
    return isinstance(value, float | np.floating) and math.isnan(value)


def _verdict(row: Row, metric: str) -> str:
    a, b = row["a"], row["b"]
    if row["p"] is None:
        return f"Cannot tell {a} from {b}: the folds give no spread of {metric} to judge the gap by."
    if row["p_holm"] >= 0.05:
        return f"No clear difference between {a} and {b}."
    return f"{a} beats {b}." if (row["effect"] > 0) != (metric in ERRORS) else f"{b} beats {a}."
