"""Every public function and subcommand, against a peer or a stated baseline in the same run.

    python bench/everything.py [NAME...] [--seed N] [--scale X] [--growth]

A NAME chooses the cases whose title holds it, such as `plot.`, `DropDTW` or `: ties`. Each figure
is our CPU time over the baseline's. A quick call is timed in a Python loop.

The peers are dtaidistance, tslearn, hmmlearn and lifelines. The last one asks for pandas 2, but
serves here with pandas 3 too: install it first, and then upgrade pandas.
"""

import argparse
import gc
import inspect
import os
import resource
import tempfile
import time
import tracemalloc
from functools import cache, partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import decursus as dc
from cases import CASES, commands, events, pathways, phenotypes, plots, studies  # noqa: F401
from decursus.cli import app
from harness import check, finish

SHORTEST_TIMING, MOST_ROUNDS, CLEAR = 0.01, 6, 1.4
# Sorting, and the step from the caches to memory, add to a factor of ten.
MOST_TIME, MOST_MEMORY = 20, 12


def cpu_clock():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def timer(work):
    """Return a function that gives the CPU seconds of a call, once its inputs have been built."""
    work()
    gc.freeze()  # Or one case would pay for a sweep through the inputs of all the others.

    def timed():
        calls, start = 0, cpu_clock()
        while (taken := cpu_clock() - start) < SHORTEST_TIMING:
            for _ in range(more := calls + 1):
                work()
            calls += more
        return taken / calls

    return timed


def compared(ours, theirs, most):
    """Return our least time, and its ratio to their least. The two take turns.

    A busy machine only adds time, so a ratio that could fall either way gets further rounds.
    """
    timers, best = (timer(ours), timer(theirs)), np.full(2, np.inf)
    for done in range(1, MOST_ROUNDS + 1):
        best = np.minimum(best, [timed() for timed in timers])
        ratio = best[0] / best[1]
        if ratio < most / CLEAR or (done > 1 and ratio > most * CLEAR):
            break
    return best[0], ratio


def allocated(work):
    """Return the peak bytes of Python and NumPy. Those of Arrow and of the kernels are not seen."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def public_names():
    yield from (f"decursus {command.callback.__name__}" for command in app.registered_commands)
    for name in dc.__all__:
        if inspect.isfunction(owner := getattr(dc, name)):
            yield name
            continue
        home = owner.__name__ if inspect.ismodule(owner) else "decursus"
        for member, value in inspect.getmembers(owner, inspect.isroutine):
            if not member.startswith("_") and (getattr(value, "__module__", "") or "").startswith(
                home
            ):
                yield f"{name}.{member}"


def against_baseline(title, case, data):
    taken, ratio = compared(partial(case.ours, data), partial(case.baseline, data), case.most)
    check(f"{title}, {taken * 1e3:.4g} ms, over {case.against}", ratio, most=case.most)


def growth(title, case, *inputs):
    small, large = (partial(case.ours, data) for data in inputs)
    taken, ratio = compared(large, small, MOST_TIME)
    check(f"{title}, {taken * 1e3:.4g} ms, over a tenth of the input", ratio, most=MOST_TIME)
    ratio = (size := allocated(large)) / allocated(small)
    check(f"{title}, {size / 1e6:.4g} MB, over a tenth of the input", ratio, most=MOST_MEMORY)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--seed", type=int, default=np.random.default_rng().integers(10**9))
    parser.add_argument("--scale", type=float, default=1, help="a factor on the patients")
    parser.add_argument(
        "--growth", action="store_true", help="compare each large input with a tenth of it instead"
    )
    given = parser.parse_args()
    titled = [
        (f"{case.name}: {shape.name}", case, shape) for case in CASES for shape in case.shapes
    ]
    chosen = [each for each in titled if any(name in each[0] for name in given.names or [""])]
    if not chosen:
        parser.error("No case has such a title.")
    print(f"--seed {given.seed}")
    untimed = sorted(set(public_names()) - {name for case in CASES for name in case.covers})
    check(" ".join(["Public names with no case", *untimed]), len(untimed), most=0)

    os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package is not compiled anew.
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):

        @cache
        def data(shape, scale):
            return shape.draw(given.seed, scale, Path(tempfile.mkdtemp(dir=folder)))

        for title, case, shape in chosen:
            if not given.growth:
                against_baseline(title, case, data(shape, given.scale))
            elif shape.name != "small":
                growth(title, case, data(shape, given.scale / 10), data(shape, given.scale))
    finish()


if __name__ == "__main__":
    main()
