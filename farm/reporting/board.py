"""The leaderboard, packed for the page's script."""

import json
from typing import Any

from farm.analysis.configurations import as_word
from farm.analysis.metrics import REPORTED
from farm.reporting.results import Results
from farm.reporting.wording import known, setting, visible

_NAMES = {"rank": "Rank", "trial_id": "Trial", "search": "Search", "configuration": "Configuration"}
_FLAGS = ("tied_with_best", "pareto", "one_class")
_COSTS = {
    "training_seconds": "Training, a fold (s)",
    "extraction_seconds": "Cold extraction (s)",
    "parameters": "Parameters",
    "latency_ms": "Latency (ms)",
}


def pack_board(results: Results) -> dict[str, Any] | None:
    """Each column has a `kind` that tells the script how to write it. Those `shown` are in the table."""
    if results.board is None or not results.ids:
        return None
    metric = results.metric
    parameters = json.loads((results.board.schema.metadata or {}).get(b"parameters", "[]"))
    scores = dict.fromkeys([metric, *REPORTED])
    described = [
        *((name, title, "text") for name, title in _NAMES.items()),
        *((name, name, "parameter") for name in parameters),
        *((name, results.title_of(name), "score") for name in scores),
        *((f"{name}_{end}", "", "bound") for name in scores for end in ("low", "high")),
        *((name, title, "cost") for name, title in _COSTS.items()),
        *((name, "", "flag") for name in _FLAGS),
    ]
    columns, titles = [], {}
    for name, title, kind in described:
        values = results.column(name)
        if values.count(None) < len(values):
            columns.append({"name": name, "kind": kind} | _packed(values, name, kind))
            titles[name] = visible(title)
    shown = list(dict.fromkeys([metric, "auc", "accuracy", "sensitivity", "specificity"]))
    # The table's last column is the reader's choice among the rest. The first is the default.
    others = [column["name"] for column in columns if column["kind"] in ("score", "cost", "parameter")]
    others.sort(key=lambda name: (name != "latency_ms", name != "f1", name in parameters))
    return {
        "metric": metric,
        "shown": [name for name in shown if name in titles],
        "others": [name for name in others if name not in shown],
        "titles": titles,
        "columns": columns,
    }


def _packed(values: list[Any], name: str, kind: str) -> dict[str, list[Any]]:
    if kind in ("score", "bound"):
        # Rounded here, by the rule that rounds the prose, so the page never shows one score in two ways.
        return {"values": [round(value, 3) if known(value) else None for value in values]}
    values = [as_word(value) if isinstance(value, list) else value for value in values]
    numbered = {value: number for number, value in enumerate(dict.fromkeys(values))}
    levels = [_shown(value, name, kind) for value in numbered]
    if len(levels) == len(values):
        return {"values": levels}
    return {"levels": levels, "values": [numbered[value] for value in values]}


def _shown(value: Any, name: str, kind: str) -> Any:
    if isinstance(value, float):
        return float(f"{value:.{3 if kind == 'cost' else 6}g}") if known(value) else None
    if isinstance(value, str):
        return visible(setting(name, value))
    return value
