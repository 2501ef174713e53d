"""Array types, and arithmetic on runs: flat arrays cut into patients by offsets."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int64]
Codes = NDArray[np.int32]
Bools = NDArray[np.bool_]


def offsets_of(lengths: ArrayLike) -> Ints:
    """Return where each run starts, and after them where the last one ends."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def owners(offsets: Ints) -> Ints:
    """Return the run that each row belongs to."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def sums_by(groups: NDArray[np.integer], values: ArrayLike, n_groups: int = 0) -> Floats:
    """Return the sum of the values in each group."""
    return np.asarray(np.bincount(groups, np.asarray(values), n_groups), dtype=np.float64)


def take_runs(offsets: Ints, runs: Ints) -> tuple[Ints, Ints]:
    """Return the rows of the chosen runs, and the offsets that cut them."""
    starts = offsets[runs]
    lengths = offsets[runs + 1] - starts
    return runs_from(starts, lengths), offsets_of(lengths)


def runs_from(starts: Ints, lengths: Ints) -> Ints:
    """Return the runs of consecutive numbers with these starts and lengths, end to end."""
    offsets = offsets_of(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])


def join_optional(pieces: Sequence[tuple[NDArray[Any] | None, int]], blank: Any = None) -> Any:
    """Join arrays, each given with its length. None gives blanks, or None if all are None."""
    kind = next((array.dtype for array, _ in pieces if array is not None), None)
    if kind is None:
        return None
    return np.concatenate([np.full(n, blank, kind) if a is None else a for a, n in pieces])


def first_rows(flags: Bools, offsets: Ints) -> Ints:
    """Return each run's first flagged row, or the number of rows if there is none."""
    return np.minimum.reduceat(np.where(flags, np.arange(len(flags)), len(flags)), offsets[:-1])
