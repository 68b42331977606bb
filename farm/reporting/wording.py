"""Numbers, names and lists as the report writes them."""

import math
import re
from collections.abc import Iterable, Sequence
from pathlib import PurePath
from typing import Any

from farm.analysis.configurations import as_word

MISSING = "\N{EN DASH}"

_METRICS = {
    "auc": "AUC",
    "auc_pr": "average precision",
    "f1": "F1",
    "mcc": "MCC",
    "brier": "Brier score",
    "loss": "log loss",
    "one_vs_rest_accuracy": "one-against-rest accuracy",
}
_MODELS = {"features": "frozen features", "finetune": "fine-tuned", "vanilla": "trained from scratch"}
# XML forbids the control characters, and those that set the direction would reorder the words around them.
_UNSEEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def visible(text: str) -> str:
    return _UNSEEN.sub(lambda found: ascii(found[0])[1:-1], text)


def known(value: float | None) -> bool:
    return value is not None and math.isfinite(value)


def score(value: float | None) -> str:
    return f"{value:.3f}" if known(value) else MISSING


def span(interval: Sequence[float | None] | None) -> str:
    """`0.912 to 0.951`, or nothing where there is no interval."""
    return " to ".join(map(score, interval)) if interval and all(map(known, interval)) else ""


def bounded(value: float | None, interval: Sequence[float | None] | None, label: str = "") -> str:
    """`0.931 (0.912 to 0.951)`."""
    return score(value) + f" ({label}{span(interval)})" * bool(span(interval))


def metric_name(metric: str, specificity: float = 0) -> str:
    if metric == "sensitivity_at_specificity":
        return f"sensitivity at {specificity * 100:g}% specificity"
    if metric.startswith("patient_"):
        return f"patient-level {metric_name(metric.removeprefix('patient_'))}"
    return _METRICS.get(metric, metric.replace("_", " "))


def model_name(model: str) -> str:
    return _MODELS.get(model, model)


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def sentence(text: str) -> str:
    return capital(text.rstrip(".")) + "."


def listed(items: Iterable[str], most: int = 12) -> str:
    """`a, b and c`, or `a, b and 4 more`."""
    words = list(items)
    if len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1:,} more"]
    return " and ".join([", ".join(words[:-1]), words[-1]]) if len(words) > 1 else "".join(words)


def setting(path: str, value: Any) -> str:
    """The folders above a weights file say nothing about the model, and may say who ran it."""
    return PurePath(value).name if path.endswith(".weights") else as_word(value)


def duration(seconds: float) -> str:
    if seconds >= 5400:
        return f"{seconds / 3600:,.1f} h"
    return f"{seconds / 60:.1f} min" if seconds >= 90 else f"{seconds:.{int(seconds < 10)}f} s"
