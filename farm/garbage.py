"""Keeping Python's garbage collector out of the way."""

import gc


def collect_rarely() -> None:
    """At the default setting, collections take a fifth of the time of importing torch and timm."""
    gc.set_threshold(20_000)
