"""What an ensemble costs, and which rows give the most for their cost."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

from farm.store.schema import Row

_AFTER_THE_BACKBONE = ("classifier", "balance")


def ensemble_costs(members: Sequence[Row]) -> Row:
    """Sums over the members, in which those that share a frozen backbone count as the dearest of them."""

    def total(name: str, shared: Callable[[Row], object]) -> float | None:
        dearest: dict[object, float] = defaultdict(int)
        for member in members:
            frozen = member["model"] == "features"
            # Only frozen features are extracted.
            if (cost := member[name]) is None and (frozen or name != "extraction_seconds"):
                return None
            key = shared(member) if frozen else member["trial_id"]
            dearest[key] = max(dearest[key], cost or 0)
        return sum(dearest.values())

    return {
        "seconds": total("seconds", lambda member: member["trial_id"]),
        "training_seconds": total("training_seconds", lambda member: member["trial_id"]),
        "extraction_seconds": total("extraction_seconds", _features),
        "parameters": total(
            "parameters", lambda member: (member["config"].get("backbone"), member["weights"])
        ),
        "latency_ms": total("latency_ms", lambda member: _features(member, "augmentation")),
    }


def _features(member: Row, *ignored: str) -> str:
    config = member["config"].items()
    kept = sorted(item for item in config if item[0].split(".")[0] not in (*_AFTER_THE_BACKBONE, *ignored))
    return repr((kept, member["weights"], member["dtype"]))


def pareto_front(scores: Sequence[float | None], costs: Sequence[float | None]) -> list[bool | None]:
    """Whether no other row is as good and as cheap, and better in one. None where either is unknown."""
    points = list(zip(costs, scores, strict=True))
    known = {(cost, score) for cost, score in points if cost is not None and score is not None}
    front, best = set(), -math.inf
    for cost, score in sorted(known, key=lambda point: (point[0], -point[1])):
        if score > best:
            front.add((cost, score))
            best = score
    return [point in front if point in known else None for point in points]
