"""Work on many images with every core, in order and in bounded memory."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

# Python's share of the work stops more threads from helping, and each may hold a whole mammogram.
_MOST_THREADS = 8
# Quicker items, such as small patches, lose more to passing the interpreter's lock than threads gain.
_QUICK = 1e-3  # seconds
_STRETCH = 64


def cores() -> int:
    return min(os.process_cpu_count() or 1, _MOST_THREADS)


def in_threads[Item, Result](work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Like `map`, and never more than a few items ahead of the caller."""
    threads = cores()
    pending: deque[Future[Result]] = deque()
    is_quick = False
    with ThreadPoolExecutor(threads) as pool:
        for number, item in enumerate(items):
            # Now and then one item runs alone, to see how long they take.
            if is_quick or (number % _STRETCH == 0 and len(items) > _STRETCH):
                while pending:
                    yield pending.popleft().result()
                began = time.perf_counter()
                result = work(item)
                is_quick = time.perf_counter() - began < _QUICK
                yield result
            else:
                pending.append(pool.submit(work, item))
                if len(pending) > 2 * threads:
                    yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
