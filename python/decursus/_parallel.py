"""The one place that runs work on threads or on a Dask cluster, and that reports its progress.

Callers cut work by the data alone and draw random numbers beforehand, and results come back in
order, so that nothing depends on the workers.
"""

import io
import os
import pickle
import sys
import threading
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from contextvars import ContextVar
from functools import cache
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from decursus.errors import InputError

if TYPE_CHECKING:
    from distributed import Client

Block = TypeVar("Block")
Result = TypeVar("Result")
Jobs: TypeAlias = "int | Client | None"

# Given a label and a number of steps, opens a display and yields the call that advances it.
Progress = Callable[[str, int], AbstractContextManager[Callable[[], None]]]

progress: ContextVar[Progress | None] = ContextVar("progress", default=None)
_worker = threading.local()
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def is_cluster(n_jobs: object) -> bool:
    """Whether this is a Dask client. Dask is optional, and slow to import."""
    return "distributed" in sys.modules and isinstance(n_jobs, sys.modules["distributed"].Client)


def count_threads(n_jobs: Jobs) -> int:
    """Return the threads to use here: every core for None, -1 or a client, all but one for -2."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    if n_jobs is None or is_cluster(n_jobs):
        n_jobs = -1
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(
            f"The number of jobs cannot be {n_jobs!r}. Give 1 or more, or -1 for every core."
        )
    return int(n_jobs) if int(n_jobs) > 0 else max((cores or 1) + 1 + int(n_jobs), 1)


def free_memory() -> float:
    """Return the bytes that are free, within a container's limit and those of `ulimit`."""
    import psutil

    process = psutil.Process()
    used, free = process.memory_info(), [float(psutil.virtual_memory().available)]
    for limit in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # No container, or "max".
            free.append(int(Path(limit).read_text()) - used.rss)
    if hasattr(psutil, "RLIMIT_AS"):
        for resource in (psutil.RLIMIT_AS, psutil.RLIMIT_DATA):
            if (most := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                free.append(most - used.rss)
    return min(free)


def run_blocks(
    work: Callable[[Block], Result],
    blocks: Sequence[Block],
    n_jobs: Jobs = None,
    label: str | None = None,
) -> Iterator[Result]:
    """Yield `work(block)` for each block, on this machine, with few results held at a time.

    Blocks of about 50 ms keep Ctrl-C prompt. A call from inside a block runs in that block's
    thread. A `label` gives the work a progress bar in the command.
    """
    threads = min(count_threads(n_jobs), len(blocks))
    if threads > 1 and not hasattr(_worker, "stop"):
        return _shown(_on_threads(work, blocks, threads), label, len(blocks))
    return _shown(_in_turn(work, blocks), label, len(blocks))


def run_tasks(
    work: Callable[[Block], Result],
    tasks: Sequence[Block],
    n_jobs: Jobs = None,
    label: str | None = None,
) -> Iterator[Result]:
    """As `run_blocks`, but on the cluster if `n_jobs` is a Dask client.

    A task should outweigh Dask's 10 ms, and must be safe to repeat after a worker is lost. What
    `work` refers to is copied to each worker, with the client replaced by one thread.
    """
    if is_cluster(n_jobs):
        return _shown(_on_cluster(work, tasks, n_jobs), label, len(tasks))
    return run_blocks(work, tasks, n_jobs, label)


def check_interrupted() -> None:
    """End a long block whose caller has stopped, as on Ctrl-C."""
    if hasattr(_worker, "stop") and _worker.stop.is_set():
        raise KeyboardInterrupt


def one_blas_thread() -> AbstractContextManager[object]:
    """Keep BLAS on one thread: its sums would depend on the cores, and it would crowd our own.

    Hold it around work that is handed to threads, since only one thread can set OpenBLAS's limit.
    """
    return thread_pools().limit(limits=1, user_api="blas")


@cache
def thread_pools() -> Any:
    """Return the libraries' own thread pools, found once since that takes milliseconds."""
    import sklearn.linear_model  # noqa: F401  Loads each BLAS and OpenMP that is to be found.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def _shown(results: Generator[Result], label: str | None, steps: int) -> Iterator[Result]:
    show = progress.get()
    bar = show(label, steps) if show and label else nullcontext(lambda: None)
    with bar as advance, closing(results):
        for result in results:
            advance()
            yield result


def _in_turn(work: Callable[[Block], Result], blocks: Sequence[Block]) -> Generator[Result]:
    for block in blocks:
        check_interrupted()
        yield work(block)


def _in_order(
    submit: Callable[[Block], Any], blocks: Sequence[Block], ahead: Callable[[], int]
) -> Generator[Any]:
    pending: deque[Any] = deque()
    try:
        for block in blocks:
            pending.append(submit(block))
            if len(pending) > ahead():
                yield _awaited(pending[0])
                pending.popleft()
        while pending:
            yield _awaited(pending[0])
            pending.popleft()
    finally:
        for future in pending:
            future.cancel()


def _awaited(future: Any) -> Any:
    while isinstance(future, Future) and not future.done():
        wait([future], 0.1)  # On Windows, Ctrl-C does not end a wait.
    return future.result()


def _on_threads(
    work: Callable[[Block], Result], blocks: Sequence[Block], threads: int
) -> Generator[Result]:
    stop = threading.Event()
    with ThreadPoolExecutor(threads, initializer=setattr, initargs=(_worker, "stop", stop)) as pool:
        try:
            yield from _in_order(lambda each: pool.submit(work, each), blocks, lambda: 4 * threads)
        finally:
            stop.set()


def _on_cluster(
    work: Callable[[Block], Result], tasks: Sequence[Block], client: Any
) -> Generator[Result]:
    from decursus._dask import never_spilled

    payload = without_client(work)

    def submit(task: Block) -> Any:
        key = f"{prefix}-{uuid.uuid4().hex}"
        return client.submit(_run_task, shipped, without_client(task), key=key)

    with never_spilled(client) as prefix:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # Its advice is to scatter.
            # A task and not scattered data, which Dask could not make again if its worker died.
            shipped = client.submit(bytes, payload, key=prefix)
        try:
            # Asked anew for each task, since workers may join during a run.
            results = _in_order(submit, tasks, lambda: 4 * max(sum(client.nthreads().values()), 1))
            with closing(results):
                for result in results:
                    if isinstance(result, InputError):
                        raise result
                    yield result
        finally:
            shipped.release()  # A traceback would keep it, and its patients, on the workers.


def without_client(value: object) -> bytes:
    """Pickle a value, with one thread in the place of any Dask client."""
    import cloudpickle

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, part: object) -> Any:
            return (int, (1,)) if is_cluster(part) else super().reducer_override(part)

    with io.BytesIO() as file:
        Pickler(file).dump(value)
        return file.getvalue()


def _run_task(work: bytes, task: bytes) -> Any:
    # The worker's own threads are its parallelism, so blocks inside a task run in turn.
    _worker.stop = threading.Event()
    try:
        with one_blas_thread():
            return pickle.loads(work)(pickle.loads(task))
    except InputError as error:
        return error  # Raised here, Dask would copy it, with the ids it names, to its logs.
    finally:
        del _worker.stop
