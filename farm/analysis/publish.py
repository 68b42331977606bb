"""Writing what follows from the store: the leaderboard, the summary and the ensembles' predictions."""

import json
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from farm.analysis.assessment import Assessment, assess
from farm.analysis.correction import no_correction
from farm.analysis.evidence import Evidence, finite, headline_metrics, read_trials
from farm.analysis.leaderboard import rank
from farm.analysis.sealed import sealed_summary
from farm.cache import digest, file_digest
from farm.errors import FarmError
from farm.store.folder import ENSEMBLE_PREDICTIONS, RunFolder
from farm.store.schema import COMPLETE, FAILED, PRUNED, SCHEMAS, predictions_table
from farm.store.writer import write_json, write_parquet

# Raise this with any change that alters a published number. Finished runs then work theirs out again.
ANALYSIS_VERSION = 2
_FACTS = (
    "metric",
    "classes",
    "positive",
    "grouping",
    "ensembles",
    "statistics",
    "steering_folds",
    "outdated",
)


def publish(folder: RunFolder, *, final: bool = True) -> dict[str, Any]:
    """Bring the derived files up to date, and return the summary. The caller holds the folder's lock.

    Without `final`, predictions are not read: there are no ensembles, and the statistics are null.
    """
    inputs = _inputs(folder)
    stored = _still_true(folder, inputs)
    looks = _contents(folder.path.glob("test_predictions.parquet"))
    if stored and stored.get("test_inputs") == looks:
        return stored
    summary = stored or _derive(folder, inputs, final)
    summary |= sealed_summary(folder, summary["winner"]) | {"test_inputs": looks}
    write_json(folder.path / "summary.json", summary)
    return summary


def _inputs(folder: RunFolder) -> str:
    """A digest of all that the derived files depend on. A trial's row is its commit, predictions and all."""
    contents = _contents([*folder.path.glob("samples.parquet"), *folder.parts("trials")])
    return digest(ANALYSIS_VERSION, contents, json.dumps([folder.facts.get(name) or None for name in _FACTS]))


def _contents(files: Iterable[Path]) -> str:
    return digest([file_digest(file) for file in files])


def _still_true(folder: RunFolder, inputs: str) -> dict[str, Any] | None:
    with suppress(FarmError):
        summary, marks = folder.summary(), folder.table("leaderboard", ["rank"]).schema.metadata or {}
        whole = not summary.get("ensembles") or (folder.path / ENSEMBLE_PREDICTIONS).exists()
        if summary.get("inputs") == inputs and marks.get(b"inputs") == inputs.encode() and whole:
            return summary
    return None


def _derive(folder: RunFolder, inputs: str, final: bool) -> dict[str, Any]:
    evidence, trials = Evidence.of(folder), read_trials(folder)
    evidence.check_metric()
    complete = [trial for trial in trials if trial["status"] == COMPLETE]
    if final and complete:
        assessment = assess(evidence, complete, folder.steering_folds)
    else:
        reason = "it is worked out when the sweep ends." if complete else "no trial is complete."
        assessment = Assessment(summary=no_correction(reason) | {"skipped_ensembles": {}})
    board = rank(evidence, trials, assessment)
    mark = inputs if final else ""
    if assessment.ensembles or (folder.path / ENSEMBLE_PREDICTIONS).exists():
        write_parquet(folder.path / ENSEMBLE_PREDICTIONS, _ensemble_predictions(evidence, assessment))
    write_parquet(
        folder.path / "leaderboard.parquet",
        board.replace_schema_metadata(board.schema.metadata | {"inputs": mark}),
    )
    statuses = Counter(trial["status"] for trial in trials)
    ties = board["tied_with_best"]
    return {
        "metric": evidence.metric,
        **_winner(evidence, board),
        **assessment.summary,
        "baseline": _baseline(evidence),
        "tied": sum(ties.to_pylist()) - 1 if len(ties) > ties.null_count else None,
        "leaks": folder.facts.get("leaks", []),
        "grouping": folder.facts["grouping"],
        "images": len(evidence.fold),
        "groups": len(evidence.truth.whole),
        "folds": evidence.folds,
        "trials": {status: statuses[status] for status in (COMPLETE, PRUNED, FAILED)},
        "ensembles": len(assessment.ensembles),
        "statistics": evidence.settings.model_dump(),
        "final": final,
        "inputs": mark,
    }


def _winner(evidence: Evidence, board: pa.Table) -> dict[str, Any]:
    if not len(board):
        return {"winner": None, "raw": None, "raw_interval": None}
    row = board.slice(0, 1).to_pylist()[0]
    bounds = {name: [row[f"{name}_low"], row[f"{name}_high"]] for name in headline_metrics(evidence.metric)}
    return {
        "winner": row["trial_id"],
        "raw": {name: row[name] for name in evidence.reported if row[name] is not None},
        "raw_interval": {name: pair for name, pair in bounds.items() if None not in pair} or None,
    }


def _baseline(evidence: Evidence) -> dict[str, Any]:
    """The scores of giving every image the classes' shares, and so always answering the commonest."""
    truth = evidence.truth
    shares = truth.sizes.sum(1) / len(truth.labels)
    constant = np.broadcast_to(shares.astype(np.float32), (1, len(truth.labels), truth.classes))
    scores = evidence.measure(evidence.reported, constant, truth.whole)
    majority = evidence.folder.facts["classes"][shares.argmax()]
    return {"class": majority, **finite({name: value.item() for name, value in scores.items()})}


def _ensemble_predictions(evidence: Evidence, assessment: Assessment) -> pa.Table:
    tables = [
        predictions_table(each.trial_id, evidence.sample_ids, each.probabilities)
        for each in assessment.ensembles
    ]
    return pa.concat_tables([SCHEMAS["predictions"].empty_table(), *tables])
