"""Work on very many small images with every core. Threads cannot, as most of that work is Python's."""

import itertools
import multiprocessing
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any

from farm.data.threads import cores, in_threads

_SAMPLE = 64  # items that are timed first
_FEWEST = 4000
_SLOWEST = 3e-3  # seconds for an item. Threads share slower ones well, and their results may be large
_WORTH = 3  # seconds of work, which repay starting the processes
_CHUNK = 64

_work: Callable[[Any], Any]


def in_processes[Item, Result](work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Like `in_threads`, which takes over where it is as good. `work` must change nothing, and pickle."""
    if not _repays(work, items):
        yield from in_threads(work, items)
        return
    # Unlike the standard library's pool, loky's does not run the caller's script again in each process.
    from loky import ProcessPoolExecutor

    pending: deque[Future[list[Result]]] = deque()
    alone = dict.fromkeys(("OPENCV_FOR_THREADS_NUM", "OPENBLAS_NUM_THREADS"), "1")
    with ProcessPoolExecutor(cores(), initializer=_begin, initargs=(work, os.getpid()), env=alone) as pool:
        for chunk in itertools.batched(items, _CHUNK, strict=False):
            pending.append(pool.submit(_each, chunk))
            if len(pending) > 2 * cores():
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()


def _repays[Item](work: Callable[[Item], object], items: Sequence[Item]) -> bool:
    if len(items) < _FEWEST or cores() == 1 or multiprocessing.current_process().daemon:
        return False
    work(items[0])  # which may import a decoder
    began = time.perf_counter()
    for number in range(_SAMPLE):
        work(items[number * len(items) // _SAMPLE])
        if time.perf_counter() - began > _SAMPLE * _SLOWEST:
            return False
    return (time.perf_counter() - began) / _SAMPLE * len(items) > _WORTH


def _begin(work: Callable[[Any], Any], parent: int) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to answer
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()


def _end_with(parent: int) -> None:
    """Where the parent is killed, a process would wait for ever to hand over its results."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _each(items: Sequence[Any]) -> list[Any]:
    return list(map(_work, items))
