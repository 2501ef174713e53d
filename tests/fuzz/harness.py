"""Property tests that run for a moment, or for FUZZ_SECONDS of CPU time each:

FUZZ_SECONDS=60 pytest tests/fuzz
"""

import inspect
import os
import time
import warnings
from contextlib import contextmanager
from functools import wraps
from itertools import count

import psutil
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from decursus import InputError

SECONDS = float(os.environ.get("FUZZ_SECONDS", 0))
MOST_SECONDS, MOST_BYTES = 10, 500 << 20
_SETTINGS = settings(
    max_examples=300 if SECONDS else 40, deadline=None, suppress_health_check=list(HealthCheck)
)


def fuzz(test):
    """Run `test(draw, ...)` on seed 0 or, given time, on seeds that no earlier run has tried."""

    def run(**fixtures):
        def example(data):
            with _bounded():
                test(**fixtures, draw=data.draw)

        end = time.process_time() + SECONDS
        for number in count(time.time_ns() if SECONDS else 0):
            print(f"Seed {number}")
            seed(number)(_SETTINGS(given(st.data())(example)))()
            if time.process_time() >= end:
                break

    wraps(test)(run)
    own = inspect.signature(test)
    run.__signature__ = own.replace(parameters=list(own.parameters.values())[1:])
    return run


@contextmanager
def _bounded():
    """Fail on a warning, and on a small input that takes long or leaves much memory in use."""
    process = psutil.Process()
    start, size = time.process_time(), process.memory_info().rss
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", ResourceWarning)
        yield
    assert time.process_time() - start < MOST_SECONDS
    assert process.memory_info().rss - size < MOST_BYTES


def outcome(read, *arguments, **options):
    """Return what is read, or None if it is refused. Any other error is a finding."""
    try:
        return read(*arguments, **options)
    except InputError:
        return None


def pick(*choices):
    return st.sampled_from(choices)


def anywhere(length):
    """Positions that are evenly spread, as Hypothesis's own integers are not."""
    return st.randoms(use_true_random=True).map(lambda random: random.randrange(length))


def edited(draw, original, pieces, most=4):
    """Return text or bytes with a few spans replaced by pieces."""
    for _ in range(draw(st.integers(1, most))):
        at = draw(anywhere(len(original) + 1))
        original = original[:at] + draw(pieces) + original[at + draw(pick(0, 0, 1, 2, 8, 40)) :]
    return original


def damaged(draw, original):
    """Return bytes with a few bits flipped, and perhaps cut short."""
    data = bytearray(original)
    for _ in range(draw(st.integers(1, 3))):
        # Archives and Parquet keep their layout at the end.
        at = draw(anywhere(min(len(data), draw(pick(100, 100_000, 100_000)))))
        data[-1 - at] ^= draw(pick(1, 2, 4, 8, 16, 32, 64, 128, 255))
    return bytes(data[: draw(pick(None, None, None, -9))])


def edited_cells(draw, frame, cells):
    """Return a frame of objects in which a few cells, or whole columns, are others."""
    frame = frame.astype(object)
    for _ in range(draw(st.integers(1, 3))):
        rows = draw(pick(slice(None), *range(len(frame))[:3], slice(-1, None)))
        frame.iloc[rows, draw(anywhere(frame.shape[1]))] = draw(cells)
    return frame


CELLS = pick(
    *["", " ", "NA", "0", "-1", "1e308", "-1e308", "1e-320", "inf", "9" * 20, "1,5", "yes", "a"],
    *["id", "label", "Total", "$5", "2021-03-04", "9999-12-31", "1000-01-01", "202103", "44259"],
    *["NULL", "1900-01-01", "0000-00-00", "1932249600", "210325", "23:30", "<5 mg", "1e+05"],
    *[
        "-999",
        "9999",
        "2021-06",
        "2021Q2",
        "2999-12-30",
        "0.5",
        "31",
        "A",
        "A+B",
        "A*",
        "²",
        "Death",
    ],
)
