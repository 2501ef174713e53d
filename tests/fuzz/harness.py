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
    """Run `test(draw, ...)` on seed 0, and on the next seeds while there is time."""

    def run(**fixtures):
        def example(data):
            with _bounded():
                test(**fixtures, draw=data.draw)

        end = time.process_time() + SECONDS
        for number in count():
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
