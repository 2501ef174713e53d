"""What the benchmarks share: timing, peak memory, and targets that can fail."""

import multiprocessing
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

_missed: list[str] = []


def seconds(
    work: Callable[[], object], repeats: int = 3, clock: Callable[[], float] = time.perf_counter
) -> float:
    """Return the best time of several runs."""
    times = []
    for _ in range(repeats):
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def peak_memory() -> float:
    """Return the most memory that this Linux process has held, in GB."""
    # Not getrusage: its peak survives exec, so it would start from the parent's.
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024 / 1e9


def _with_peak(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    return work(*arguments), peak_memory()


def in_fresh_process(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """Return `work(*arguments)` from a new Linux process, and that process's peak memory in GB."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, work, *arguments).result()


def check(
    name: str, value: float, *, least: float | None = None, most: float | None = None
) -> None:
    """Print a figure beside its target, if it has one."""
    met = (least is None or value >= least) and (most is None or value <= most)
    bounds = [
        f"{sign} {bound:g}" for sign, bound in ((">=", least), ("<=", most)) if bound is not None
    ]
    verdict = f"{'met' if met else 'MISSED'} ({' and '.join(bounds)})" if bounds else ""
    print(f"{name:<76}{value:>10.4g}  {verdict}", flush=True)
    if not met:
        _missed.append(name)


def finish() -> None:
    """Exit with status 1 if any target was missed."""
    sys.exit(f"Missed: {'; '.join(_missed)}" if _missed else 0)
