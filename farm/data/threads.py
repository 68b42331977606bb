"""Work on many images with every core, in order and in bounded memory."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Python's share of the work stops more threads from helping, and each may hold a whole mammogram.
_MOST_THREADS = 8


def in_threads(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Like `map`, and never more than a few batches ahead of the caller."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    threads = min(cores or 1, _MOST_THREADS)
    batch = max(1, min(32, len(items) // (16 * threads)))
    pending: deque[Future[list[Result]]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(items), batch):
            pending.append(
                pool.submit(lambda chunk: [work(item) for item in chunk], items[start : start + batch])
            )
            if len(pending) > 2 * threads:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
