"""Sparse rows of periods by features: stacking them, and scaling and counting their cells."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from decursus._arrays import Bools, Floats, Ints, offsets_of, take_runs
from decursus.data.values import code_of
from decursus.errors import InputError

_BLOCK = 1 << 20


class RowStack:
    """Collects sparse rows in arrays that grow in place, so that no piece is kept."""

    def __init__(self) -> None:
        self._data, self._indices = np.empty(0), np.empty(0, np.int32)
        self._lengths = np.empty(0, np.int32)
        self._width = 0

    def add(self, piece: sparse.csr_array) -> None:
        """Append the rows of a piece."""
        self._width = piece.shape[1]
        held: list[NDArray[Any]] = [self._data, self._indices, self._lengths]
        for array, new in zip(
            held, (piece.data, piece.indices, np.diff(piece.indptr)), strict=True
        ):
            start = len(array)
            array.resize(start + len(new), refcheck=False)
            array[start:] = new

    def finish(self, order: Ints | None = None) -> sparse.csr_array:
        """Return all the rows, in `order` if given. Nothing may be added afterwards."""
        indptr = offsets_of(self._lengths)
        if order is not None:
            self._data = _reordered(self._data, indptr, order)
            self._indices = _reordered(self._indices, indptr, order)
            indptr = offsets_of(self._lengths[order])
        parts = (
            self._data,
            self._indices,
            indptr.astype(np.int32 if indptr[-1] < 2**31 else np.int64),
        )
        return sparse.csr_array(parts, shape=(len(self._lengths), self._width))


def _reordered(cells: NDArray[Any], indptr: Ints, order: Ints) -> NDArray[Any]:
    result, done = np.empty_like(cells), 0
    for rows in np.array_split(order, len(cells) // _BLOCK + 1):
        at, _ = take_runs(indptr, rows)
        result[done : done + len(at)] = cells[at]
        done += len(at)
    return result


def find_counts(values: sparse.csr_array) -> Bools:
    """Return which features hold only whole numbers that are not negative."""
    counts = np.ones(values.shape[1], dtype=bool)
    for data, features in _blocks(values):
        counts[features[(data < 0) | (np.floor(data) < data)]] = False
    return counts


def log_counts(values: sparse.csr_array, chosen: Bools, names: Sequence[str]) -> None:
    """Replace the chosen features by log(1 + count), in place. -99 and its like are missing."""
    for data, features in _blocks(values):
        within = chosen[features]
        negative = np.flatnonzero(within & (data < 0))
        data[negative[code_of(data[negative]) >= 0]] = np.nan
        if len(negative := negative[data[negative] < 0]):
            raise InputError(
                f"The feature {names[features[negative][0]]!r} has negative values, but was a "
                "count when the model was fitted. Give it as a count."
            )
        np.log1p(data, out=data, where=within)


def unlog_counts(values: sparse.csr_array, chosen: Bools) -> None:
    """Undo `log_counts`, in place."""
    for data, features in _blocks(values):
        within = chosen[features]
        data[within] = np.expm1(data[within]).round(7)


def recorded_per_period(values: sparse.csr_array, offsets: Ints) -> Floats:
    """Return each patient's mean number of features in a period that are not 0 or missing."""
    return np.diff(_recorded_before(values, offsets)) / np.diff(offsets)


def share_recorded(values: sparse.csr_array, offsets: Ints) -> Floats:
    """Return the share of each patient's periods that have any such feature."""
    recorded = np.diff(_recorded_before(values, slice(None))) > 0
    return np.add.reduceat(recorded, offsets[:-1], dtype=np.int64) / np.diff(offsets)


def _recorded_before(values: sparse.csr_array, rows: Ints | slice) -> Ints:
    ends = values.indptr[rows]
    return ends - np.searchsorted(np.flatnonzero(np.isnan(values.data)), ends)


def _blocks(values: sparse.csr_array) -> Iterator[tuple[Floats, Ints]]:
    for start in range(0, values.nnz, _BLOCK):
        yield values.data[start : start + _BLOCK], values.indices[start : start + _BLOCK]
