"""Protocols that break the evaluation rules. A spec must ask for each by name."""

from collections.abc import Iterable

IGNORE_GROUPS, COUNT_MASKS = "ignore_groups", "count_masks"
AUGMENT_FIRST, STOP_ON_SCORED = "augment_first", "stop_on_scored"

LEAKS = {
    IGNORE_GROUPS: "patients and copies cross the split",
    COUNT_MASKS: "masks count as images",
    AUGMENT_FIRST: "augmented views of held-out images train",
    STOP_ON_SCORED: "training stops at the best epoch of the scored images",
}


def leak_warning(leaks: Iterable[str]) -> str:
    """The line that every output of a leaky run carries. It is empty for an honest run."""
    said = [LEAKS[name] for name in leaks]
    return f"LEAKY RUN: {'; '.join(said)}. Its scores are not valid estimates." if said else ""
