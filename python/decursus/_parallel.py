"""The one place that runs work on threads, and that reports its progress."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

from decursus.errors import InputError

Block = TypeVar("Block")
Result = TypeVar("Result")
Jobs = int | None

# Given a label and a number of steps, opens a display and yields the call that advances it.
Progress = Callable[[str, int], AbstractContextManager[Callable[[], None]]]

progress: ContextVar[Progress | None] = ContextVar("progress", default=None)
_worker = threading.local()


def count_threads(n_jobs: Jobs) -> int:
    """Return the threads to use: every usable core for None or -1, all but one for -2."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    if n_jobs == 0:
        raise InputError("The number of jobs cannot be 0. Give 1 or more, or -1 for every core.")
    n_jobs = n_jobs or -1
    return n_jobs if n_jobs > 0 else max((cores or 1) + 1 + n_jobs, 1)


def run_blocks(
    work: Callable[[Block], Result],
    blocks: Sequence[Block],
    n_jobs: Jobs = None,
    label: str | None = None,
) -> Iterator[Result]:
    """Yield `work(block)` for each block, in order, with few results held at a time.

    Callers size blocks from the data (about 50 ms each, which keeps Ctrl-C prompt) and draw random
    numbers beforehand, so that nothing depends on `n_jobs`. A call from inside a block runs in
    that block's thread. A `label` gives the work a progress bar in the command.
    """
    threads = min(count_threads(n_jobs), len(blocks))
    if threads > 1 and not hasattr(_worker, "stop"):
        results = _on_threads(work, blocks, threads)
    else:
        results = _in_turn(work, blocks)
    show = progress.get()
    with show(label, len(blocks)) if show and label else nullcontext(lambda: None) as advance:
        for result in results:
            advance()
            yield result


def one_blas_thread() -> AbstractContextManager[object]:
    """Keep BLAS on one thread: its sums would depend on the cores, and it would crowd our own."""
    return thread_pools().limit(limits=1, user_api="blas")


@cache
def thread_pools() -> Any:
    """Return the libraries' own thread pools, found once since that takes milliseconds."""
    import sklearn.linear_model  # noqa: F401  Loads each BLAS and OpenMP that is to be found.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def check_interrupted() -> None:
    """End a long block whose caller has stopped, as on Ctrl-C."""
    if hasattr(_worker, "stop") and _worker.stop.is_set():
        raise KeyboardInterrupt


def _in_turn(work: Callable[[Block], Result], blocks: Sequence[Block]) -> Iterator[Result]:
    for block in blocks:
        check_interrupted()
        yield work(block)


def _on_threads(
    work: Callable[[Block], Result], blocks: Sequence[Block], threads: int
) -> Iterator[Result]:
    stop = threading.Event()
    pool = ThreadPoolExecutor(threads, initializer=setattr, initargs=(_worker, "stop", stop))
    pending: deque[Future[Result]] = deque()
    try:
        for block in blocks:
            pending.append(pool.submit(work, block))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
